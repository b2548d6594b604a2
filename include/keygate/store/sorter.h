/* Sorts more records than fit in memory. SQLite does it, in a private file under TMPDIR that has no name. */
#pragma once

#include "keygate/base/error.h"
#include "keygate/base/slice.h"

struct sorter;

struct sorter_record {
    struct slice key;      /* compared byte by byte; equal keys keep the order in which they were added */
    struct slice identity; /* a record that repeats an earlier one's is dropped, unless this is empty */
    struct slice value;
};

MUST_USE struct sorter *sorter_open(struct error *error);
/* False if the record was dropped as a repeat, or on a failure, which sticks for sorter_is_sound(). */
bool sorter_add(struct sorter *sorter, struct sorter_record record);
/*
 * Call it once after sorter_add() has returned false, with that record's identity. It gives the value that
 * was kept instead, valid until the next call. False on a failure.
 */
MUST_USE bool sorter_repeated_value(struct sorter *sorter, struct slice identity, struct slice *value);
/* Gives the next value, valid until the next call. Nothing may be added afterwards. False at the end, or on a
 * failure. */
MUST_USE bool sorter_next(struct sorter *sorter, struct slice *value);
/* False if anything has failed, as when the disk is full. */
MUST_USE bool sorter_is_sound(const struct sorter *sorter, struct error *error);
/* How many records were dropped as repeats. */
uint64_t sorter_repeats(const struct sorter *sorter);
/* Takes NULL. */
void sorter_close(struct sorter *sorter);
