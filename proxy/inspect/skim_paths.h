/* The functions of json_skim.h, for each kind of vectors. All give the same results. */
#pragma once

#include "keygate/base/vectors.h"
#include "keygate/inspect/json_skim.h"

/* With `is_nested` it is json_skim_nested(), and otherwise json_skim_string(). */
typedef size_t skimmer(struct json_skim *skim, struct slice text, bool is_nested);

skimmer json_skim_plainly, json_skim_128, json_skim_256;

static inline bool skim_is_over(const struct json_skim *skim, bool is_nested)
{
    return is_nested ? skim->depth <= 1 : !skim->in_string;
}
