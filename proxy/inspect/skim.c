#include "skim_paths.h"

size_t json_skim_plainly(struct json_skim *skim, struct slice text, bool is_nested)
{
    size_t at = 0;
    for (; at < text.len && !skim_is_over(skim, is_nested); at++) {
        char c = text.ptr[at];
        if (skim->in_escape)
            skim->in_escape = false;
        else if (c == '"')
            skim->in_string = !skim->in_string;
        else if (skim->in_string)
            skim->in_escape = c == '\\';
        else if (c == '{' || c == '[')
            skim->depth++;
        else if (c == '}' || c == ']')
            skim->depth--;
    }
    return at;
}

static skimmer *fastest_skimmer(void)
{
    switch (vectors_in_use()) {
#if HAS_VECTORS_256
    case VECTORS_256:
        return json_skim_256;
#endif
#if HAS_VECTORS_128
    case VECTORS_128:
        return json_skim_128;
#endif
    default:
        return json_skim_plainly;
    }
}

size_t json_skim_string(struct json_skim *skim, struct slice text)
{
    return fastest_skimmer()(skim, text, false);
}

size_t json_skim_nested(struct json_skim *skim, struct slice text)
{
    return fastest_skimmer()(skim, text, true);
}
