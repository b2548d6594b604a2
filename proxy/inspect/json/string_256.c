#include "string_reader.h"

#if HAS_VECTORS_256
#define BLOCK_VECTORS 256
#include "string_blocks.h"

BLOCK_FUNCTION const char *json_read_string_256(const char *at, const char *end)
{
    return read_string_in_blocks(at, end);
}
#endif
