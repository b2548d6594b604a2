/* The text of a search in the usual syntax of words, "phrases", NAME:VALUE qualifiers, brackets and
 * operators. */
#pragma once

#include "keygate/base/slice.h"

struct search_qualifier {
    struct slice name; /* with any minus sign. An operator such as OR counts as a name with no value. */
    struct slice value;
    bool
        is_binding; /* it stands apart and outside all brackets, so without operators every result meets it */
};

struct search_cursor {
    struct slice rest;
    unsigned depth;
    char last;        /* the last byte taken that is not a space */
    bool is_doubtful; /* search engines could split the text differently; known once the last is taken */
};

/* Takes the next qualifier or operator, passing over plain words. */
MUST_USE bool search_next(struct search_cursor *cursor, struct search_qualifier *qualifier);
