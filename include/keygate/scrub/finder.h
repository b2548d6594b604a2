/* Finds keys in a text that comes in pieces. It searches each piece where it lies, and masks nothing. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/scrub/needles.h"

/* It starts zeroed. */
struct finder {
    struct buffer tail; /* the end of the text so far, which could be the start of a key */
};

/* Searches the next piece. With `is_last`, it keeps no tail. False if there is no memory. */
MUST_USE bool finder_pass(struct finder *finder, const struct needles *needles, struct slice bytes,
                          bool is_last, struct hits *hits);
/* Wipes the tail. The finder can then start on another text. */
void finder_free(struct finder *finder);
