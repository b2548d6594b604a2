/* What a sandbox has done: the marks that its reading has earned, and its recorded traffic. */
#pragma once

#include "keygate/store/store.h"

/* The first request by which a sandbox read one kind of data. */
struct mark {
    unsigned exposure;
    struct request_id id;
    millis time;
    char request[512]; /* METHOD URL */
};

typedef bool mark_visitor(void *context, uint64_t sandbox_id, const struct mark *mark);

/* Visits the marks of the sandbox `only`, or of all for 0. */
MUST_USE bool store_each_mark(struct store *store, uint64_t only, mark_visitor *visit, void *context,
                              struct error *error);
/* Stores one of a sandbox's marks. */
void store_put_mark(struct store *store, uint64_t sandbox_id, const struct mark *mark);

/* A sandbox's recordings are numbered from 1. Those that were never kept, or no longer are, leave gaps. */
struct recording_page {
    uint64_t after; /* the number of the last entry read */
    bool has_more;
    uint64_t dropped;
    struct buffer entries; /* each ends in a line end */
};

/* Reads a few megabytes on from `page->after`. */
MUST_USE bool store_get_recordings(struct store *store, uint64_t sandbox_id, struct recording_page *page,
                                   struct error *error);
/* Appends an entry, after a gap in the numbers for `skipped` entries that were not kept. */
void store_add_recording(struct store *store, uint64_t sandbox_id, uint64_t skipped, millis now,
                         struct slice entry);
/* Drops the sandbox's oldest entries until the rest fit in `bytes`. */
void store_trim_recordings(struct store *store, uint64_t sandbox_id, uint64_t bytes);
/* Drops the entries that were made before that time. */
void store_forget_recordings(struct store *store, millis before);
