/*
 * Finds keys in text: as they are or all in one case; with percent escapes, backslash escapes or HTML
 * entities; in hex; and inside base64 at any alignment, which may be wrapped into lines.
 *
 * A sandbox can have an origin echo its guesses, and time the result. So the work depends on the lengths of
 * the keys and the kinds of character in them, but not on how much of a key a text gets right.
 */
#pragma once

#include "keygate/base/name.h"
#include "keygate/base/secret.h"

/* Counted references, for one thread. */
struct needles;

/* An empty set, or NULL. Add keys to it, and call needles_seal() before any search. */
MUST_USE struct needles *needles_new(void);
/* Adds a key, under the name that a hit will report. One shorter than SECRET_MASKED_MIN is left out. */
void needles_add(struct needles *needles, const char *credential, const struct secret *key);
/* Adds the key spelled as "6b 65 79", which is how S3's errors show the bytes that were signed. */
void needles_add_hex_dump(struct needles *needles, const char *credential, const struct secret *key);
/* Makes the set ready for searching. False if memory ran out, now or while keys were added. */
MUST_USE bool needles_seal(struct needles *needles);

/* Takes another reference, and returns the set. */
struct needles *needles_hold(struct needles *needles);
/* Takes NULL. The last release wipes them. */
void needles_release(struct needles *needles);

struct hits {
    struct slice expected; /* the caller may set this to names of credentials, each ended by a NUL */
    size_t count;
    bool has_unexpected; /* some hit is not of an expected credential */
    /* Of the last unexpected hit, or else of the last. Empty if text was masked because memory ran out. */
    char credential[NAME_SIZE];
};

/* Adds what it finds to `hits`, a key perhaps more than once. */
void needles_find(const struct needles *needles, struct slice text, struct hits *hits);
/*
 * Overwrites each find in `masked`, a copy of `text`, with as many asterisks or their base64. What was masked
 * there already is no new hit. The text itself stays whole, so keys that overlap are all found.
 */
void needles_mask(const struct needles *needles, struct slice text, char *masked, struct hits *hits);

/* The most bytes that a key is taken to span, in any spelling. */
size_t needles_reach(const struct needles *needles);
/* How many bytes at the start of `text` could belong with what came before. The rest can be searched alone.
 */
size_t needles_lead_in(const struct needles *needles, struct slice text);
/*
 * How many bytes at the end of `text` must wait for more: any printable run, whatever it resembles, and the
 * lines of wrapped base64 that lead up to it. A closing bracket or a row of dots ends it, unless a key has
 * such.
 */
size_t needles_hold_back(const struct needles *needles, struct slice text);
/*
 * Whether what needles_hold_back() kept can be let go: it could end in no more than the first 7 bytes of a
 * long key. Only the kinds of its bytes count, so the answer confirms no guess at a key.
 */
bool needles_can_spare(const struct needles *needles, struct slice held);
