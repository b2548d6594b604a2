#include "byte_set_paths.h"

#if HAS_VECTORS_256
#define BLOCK_VECTORS 256
#include "byte_set_blocks.h"

BLOCK_FUNCTION size_t byte_set_end_256(const struct byte_set *set, struct slice text, size_t at)
{
    return end_in_blocks(set, text, at);
}

BLOCK_FUNCTION size_t byte_set_find_row_256(const struct byte_set *set, struct slice text, size_t least)
{
    return find_row_in_blocks(set, text, least);
}
#endif
