/* The fields in a rule's `audience`, `content` and `impact`, for checking them and for filling them in. */
#pragma once

#include "keygate/base/slice.h"

/* As an item of `content`: every field that has not been shown. */
#define ALL_THE_REST SLICE("*")

struct blank {
    enum {
        BLANK_VALUES,   /* {/channel} */
        BLANK_MONEY,    /* {/amount in /currency} */
        BLANK_SEGMENTS, /* {$2}, {$2..3}, {$2..-1} */
        BLANK_METHOD,   /* {$method} */
        BLANK_HOST,     /* {$host} */
    } kind;
    struct slice pointer, currency;
    int first, last; /* from 1, or back from -1 */
};

/* Reads what stands between the braces. */
MUST_USE bool blank_parse(struct slice text, struct blank *blank);
/* Takes the text up to the next field, and what is between its braces. False if there is no whole one. */
MUST_USE bool phrase_take_blank(struct slice *rest, struct slice *before, struct slice *inside);
/* The same for a part of a sentence that is in square brackets and has a field. */
MUST_USE bool phrase_take_option(struct slice *rest, struct slice *before, struct slice *inside);
