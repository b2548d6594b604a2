#include "skim_paths.h"

#if HAS_VECTORS_256
#define BLOCK_VECTORS 256
#include "skim_blocks.h"

BLOCK_FUNCTION size_t json_skim_256(struct json_skim *skim, struct slice text, bool is_nested)
{
    return is_nested ? skim_in_blocks(skim, text, true) : skim_in_blocks(skim, text, false);
}
#endif
