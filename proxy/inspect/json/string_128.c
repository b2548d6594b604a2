#include "string_reader.h"

#if HAS_VECTORS_128
#define BLOCK_VECTORS 128
#include "string_blocks.h"

BLOCK_FUNCTION const char *json_read_string_128(const char *at, const char *end)
{
    return read_string_in_blocks(at, end);
}
#endif
