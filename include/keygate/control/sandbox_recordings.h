/* A sandbox's recordings on their way to the store. Only recordings.c writes it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct sandbox_recordings {
    _Atomic uint64_t bytes;   /* in memory */
    _Atomic uint64_t dropped; /* entries that were lost since the last one was stored */

    /* The control thread uses these while it stores a batch. */
    uint64_t at_stake; /* entries that count as dropped if the transaction fails */
    bool needs_trim;
};

/* Counts an entry that could not be kept. Any thread may call it. */
void recordings_count_dropped(struct sandbox_recordings *recordings);
