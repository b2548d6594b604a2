#include "words.h"

#include "keygate/ini/sections.h"

static const unsigned char built_in[] = {
#include "openapi_words.inc"
};

struct vocabulary vocabulary_read(struct arena *arena)
{
    static const char *const keys[] = {
#define X(id, key) key,
        WORD_LISTS(X)
#undef X
    };
    struct vocabulary vocabulary = { 0 };
    struct diagnostics ignored = { 0 };
    struct ini_sections sections = { 0 };
    ini_read("openapi.ini", (struct slice){ (const char *)built_in, sizeof built_in }, arena, &sections,
             &ignored);
    for (size_t i = 0; sections.count > 0 && i < sections.items[0].entries.count; i++) {
        struct ini_entry entry = sections.items[0].entries.items[i];
        for (size_t list = 0; list < COUNT_OF(keys); list++) {
            struct slice item;
            while (slice_equal(entry.key, slice_of(keys[list])) && ini_take_item(&entry.value, arena, &item))
                ARENA_PUSH(arena, &vocabulary.lists[list], arena_string(arena, item));
        }
    }
    diagnostics_free(&ignored);
    return vocabulary;
}

static bool is_capital(char c)
{
    return c != ascii_lower(c);
}

static bool is_small(char c)
{
    return c != ascii_upper(c);
}

/* As the K does in apiKey and in APIKey. */
static bool starts_word(struct slice name, size_t at)
{
    if (at == 0 || !is_capital(name.ptr[at]))
        return false;
    return !is_capital(name.ptr[at - 1]) || (at + 1 < name.len && is_small(name.ptr[at + 1]));
}

void words_split(struct slice name, struct words *words)
{
    size_t len = 0;
    words->text[len++] = '_';
    for (size_t i = 0; i < name.len && len + 4 < sizeof words->text; i++) {
        if ((!ascii_is_alnum(name.ptr[i]) || starts_word(name, i)) && words->text[len - 1] != '_')
            words->text[len++] = '_';
        if (ascii_is_alnum(name.ptr[i]))
            words->text[len++] = ascii_lower(name.ptr[i]);
    }
    if (words->text[len - 1] != '_')
        words->text[len++] = '_';
    words->text[len] = '\0';
}

static bool starts_with_word(struct slice rest, const char *word, enum word_match match)
{
    if (!slice_skip(&rest, slice_of(word)))
        return false;
    if (match == WORD_OR_PLURAL && !slice_skip(&rest, SLICE("s")))
        slice_skip(&rest, SLICE("es"));
    return slice_skip(&rest, SLICE("_")) &&
           (rest.len == 0 || match == WORD_ANYWHERE || match == WORD_OR_PLURAL);
}

const char *words_find(const struct words *words, const struct vocabulary *vocabulary, enum word_list list,
                       enum word_match match)
{
    const struct strings *wanted = &vocabulary->lists[list];
    for (const char *at = words->text; at && at[1]; at = match == WORD_ALONE ? NULL : strchr(at + 1, '_')) {
        struct slice rest = slice_of(at + 1);
        for (size_t i = 0; i < wanted->count; i++) {
            if (starts_with_word(rest, wanted->items[i], match))
                return at;
        }
    }
    return NULL;
}
