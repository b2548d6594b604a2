/* What the files that read JSON share about scalars and keys. */
#pragma once

#include "keygate/base/slice.h"

/* Takes a number from the front. */
MUST_USE bool json_skip_number(struct slice *rest);

/* Whether some server would take the key, still escaped, for `name`. Sets `*is_equal` if all would. */
bool json_key_resembles(struct slice key, struct slice name, bool *is_equal);

/* See `key_initial` in json_index.h. Two keys that resemble each other have the same, unless one has 0. */
static inline char json_key_initial(struct slice key)
{
    bool is_plain = key.len > 0 && (signed char)key.ptr[0] > 0 && key.ptr[0] != '\\';
    return (char)(is_plain ? ascii_lower(key.ptr[0]) : 0);
}
