#include "byte_set_paths.h"

enum { ASCII_END = 0x80 };

size_t byte_set_end_plainly(const struct byte_set *set, struct slice text, size_t at)
{
    while (at < text.len && byte_set_has(set, text.ptr[at]))
        at++;
    return at;
}

/* Each place is tried from its end, since a byte there that is not in the set rules out the most. */
size_t byte_set_find_row_plainly(const struct byte_set *set, struct slice text, size_t least)
{
    for (size_t first = 0; first + least <= text.len;) {
        size_t start = first + least;
        while (start > first && byte_set_has(set, text.ptr[start - 1]))
            start--;
        if (start == first)
            return first;
        first = start;
    }
    return text.len;
}

static void choose_searches(struct byte_set *set)
{
    switch (vectors_in_use()) {
#if HAS_VECTORS_256
    case VECTORS_256:
        set->end = byte_set_end_256;
        set->find_row = byte_set_find_row_256;
        break;
#endif
#if HAS_VECTORS_128
    case VECTORS_128:
        set->end = byte_set_end_128;
        set->find_row = byte_set_find_row_128;
        break;
#endif
    default:
        set->end = byte_set_end_plainly;
        set->find_row = byte_set_find_row_plainly;
    }
}

void byte_set_seal(struct byte_set *set)
{
    set->has_non_ascii = set->has[ASCII_END];
    for (unsigned byte = 0; byte < ASCII_END; byte++) {
        if (!set->has[byte])
            continue;
        set->columns[byte % 16] |= (uint8_t)(1U << byte / 16);
        if (byte == 0 || !set->has[byte - 1])
            set->ranges[set->range_count++].first = (uint8_t)byte;
        set->ranges[set->range_count - 1].last = (uint8_t)byte;
    }
    choose_searches(set);
}
