/* Passes over the inner parts of JSON that may come in pieces, and may be malformed. It checks nothing. */
#pragma once

#include "keygate/base/slice.h"

/* Where a reader is in the text. It starts zeroed. */
struct json_skim {
    size_t depth; /* of brackets of either kind */
    bool in_string;
    bool in_escape; /* the next byte of the string is escaped */
};

/* From inside a string, gives the offset just past its closing quote, or the text's length. */
size_t json_skim_string(struct json_skim *skim, struct slice text);
/* From a depth over 1, gives the offset just past the bracket that leads back to 1, or the text's length. */
size_t json_skim_nested(struct json_skim *skim, struct slice text);
