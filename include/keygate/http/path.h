/*
 * The ways in which servers read a path. They differ on escapes, doubled slashes and ;parameters, so the
 * policy judges every reading and refuses a path whose readings would be decided differently.
 */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/http/refusal.h"

/* A reading is any set of these. */
enum {
    PATH_DECODE = 1,        /* %61 is a */
    PATH_SPLIT_ESCAPED = 2, /* %2f separates segments */
    PATH_DROP_PARAMETERS = 4,
    PATH_MERGE_SLASHES = 8,
    PATH_READINGS = 16,
};

/* Refuses dot segments in any encoding, backslashes, NUL and broken escapes. */
MUST_USE struct refusal path_check(struct slice path);

/* The set of steps that could change this path. With none, it has one reading. */
unsigned path_ambiguities(struct slice path);

/*
 * Appends one reading. In every reading, escapes are upper case, and bytes that a URL cannot hold raw (space,
 * non-ASCII) are decoded, so that a pattern can spell them out.
 */
void path_read(struct slice path, unsigned reading, struct buffer *out);
