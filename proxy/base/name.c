#include "keygate/base/name.h"

static bool is_name_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "-_.");
}

bool name_is_valid(struct slice name)
{
    return name.len > 0 && name.len < NAME_SIZE && ascii_is_alnum(name.ptr[0]) &&
           slice_all(name, is_name_character);
}

/* Levenshtein distance, one row at a time. */
static size_t edit_distance(struct slice a, struct slice b)
{
    size_t row[NAME_SIZE + 1];
    a = slice_head(a, NAME_SIZE);
    b = slice_head(b, NAME_SIZE);
    for (size_t j = 0; j <= b.len; j++)
        row[j] = j;
    for (size_t i = 0; i < a.len; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b.len; j++) {
            size_t replaced = diagonal + (ascii_lower(a.ptr[i]) != ascii_lower(b.ptr[j]));
            diagonal = row[j + 1];
            row[j + 1] = size_min(replaced, size_min(row[j], row[j + 1]) + 1);
        }
    }
    return row[b.len];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
    size_t distance = edit_distance(suggestion->typed, slice_of(word));
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = word;
        suggestion->distance = distance;
    }
}

void suggestion_offer_unordered(struct suggestion *suggestion, const char *word)
{
    suggestion_offer(suggestion, word);
    if (strcmp(word, suggestion->nearest) < 0 &&
        edit_distance(suggestion->typed, slice_of(word)) == suggestion->distance)
        suggestion->nearest = word;
}
