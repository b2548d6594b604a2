/* What meters.c and meters_uses.c share. All of it is under the mutex. */
#pragma once

#include "keygate/base/list.h"
#include "keygate/base/table.h"
#include "keygate/control/meters.h"

#include <pthread.h>

struct meter_key {
    uint64_t sandbox_id; /* 0 for a credential's */
    uint64_t kind;
    char name[NAME_SIZE + 7]; /* so that the key has no padding */
};

enum { METER_RATE, METER_DENIALS, METER_USES, METER_REPLAYS /* and one more kind for each entry */ };

struct meter {
    struct table_entry entry;
    struct meter_key key;
    struct link link; /* in `recent`, `unsaved` or `offenders` */

    struct buffer times; /* of the events in the last period, oldest first */
    millis empty_at;
    struct sandbox *offender;

    uint64_t uses, refunds;         /* uses in the store, and how many of those it has yet to give back */
    struct list unsettled, settled; /* the uses that requests hold */
    struct link saving_link;
    uint64_t saving_uses, saving_refunds;
};

struct use {
    struct link link;
    struct meter *meter;
    unsigned limit;
    enum use_state state;
    bool is_saving, is_refunded;
};

struct meters {
    pthread_mutex_t mutex;
    struct table table;
    struct list recent, unsaved, offenders;
    int bell;
};

/* Finds a meter, or adds it. NULL without memory. */
MUST_USE struct meter *meter_for(struct meters *meters, uint64_t kind, uint64_t sandbox_id, const char *name);
/* The uses in the store, less those that are to be given back. */
uint64_t meter_stored_uses(const struct meter *meter);
/* Has the control thread store the meter's uses. */
void meter_note_unsaved(struct meters *meters, struct meter *meter);
