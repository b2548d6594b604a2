#include "skim_paths.h"

#if HAS_VECTORS_128
#define BLOCK_VECTORS 128
#include "skim_blocks.h"

BLOCK_FUNCTION size_t json_skim_128(struct json_skim *skim, struct slice text, bool is_nested)
{
    return is_nested ? skim_in_blocks(skim, text, true) : skim_in_blocks(skim, text, false);
}
#endif
