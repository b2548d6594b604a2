/*
 * What makes the log tamper-evident. A line ends with `,"seq":N,"chain":"LINKMAC"}`. LINK is the first 16 hex
 * digits of the previous line's MAC, and MAC is 32 hex digits of a keyed hash of everything before it on the
 * line. So each line can be checked alone, which tells an edit from a removal or a move.
 */
#pragma once

#include "keygate/store/store.h"

enum { CHAIN_LINK_LEN = 16 };

struct chained {
    struct checkpoint self;
    struct slice link;
    bool opens_file; /* the first line after a rotation */
};

/* Completes the line that starts at `line_start` in `out` and runs to its end, and moves `head` on to it. */
void chain_append(const struct hmac_key *key, struct checkpoint *head, bool opens_file, size_t line_start,
                  struct buffer *out);

/* Reads the sequence number, link and MAC of a line with no line end. It checks their form only. */
MUST_USE bool chain_parse(struct slice line, struct chained *chained);
/* Whether the MAC of a line that chain_parse() accepted is right. */
bool chain_is_authentic(const struct digest *key, struct slice line);
/* Whether the line comes directly after `previous`. */
MUST_USE bool chain_follows(const struct chained *chained, const struct checkpoint *previous);
