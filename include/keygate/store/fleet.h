/*
 * What lets nodes share a store. A change is made under one lock, and leaves a note of its topic and its
 * revision. Each node reads the notes that are new to it, reads those things again, and says how far it has
 * come.
 */
#pragma once

#include "keygate/store/store.h"

enum { NODE_ID_SIZE = 17 };

#define LEASE_MAX (30 * SECOND)

/* These numbers are stored. Notes are read in this order, so that a sandbox is known before what is its own.
 */
enum change_topic {
    TOPIC_EVERYTHING = 0,
    TOPIC_SANDBOX = 1,
    TOPIC_SECRET = 2,
    TOPIC_MINT = 3,
    TOPIC_PAUSES = 4,
    TOPIC_WITHDRAWALS = 5,
    TOPIC_USES = 6,
    TOPIC_MARKS = 7,
    TOPIC_GRANTS = 8,
    TOPIC_CAPTURES = 9,
    TOPIC_ITEM = 10,
    TOPIC_TOKENS = 11,
    TOPIC_AUTHORITIES = 12,
    TOPICS,
};

struct change_note {
    enum change_topic topic;
    uint64_t sandbox_id; /* 0 for all */
    const char *name;    /* of a secret or an item; NULL for all */
    uint64_t revision;
};

struct node_record {
    char id[NODE_ID_SIZE]; /* of this process */
    char name[NAME_SIZE], version[NAME_SIZE], policy[NAME_SIZE];
    millis started, seen; /* by its own clock; leases do not rest on them */
    millis lease;
    uint64_t beat;    /* rises with each renewal of its lease */
    uint64_t applied; /* a revision */
};

bool store_is_shared(const struct store *store);

/* The rest are only for a shared store. The descriptor is readable when there is news, and never changes. */
MUST_USE int store_watch(const struct store *store);
enum store_news { NEWS_OF_CHANGES = 1, NEWS_OF_NODES = 2 };
unsigned store_take_news(struct store *store);
/* Makes the descriptor readable. */
void store_ring(struct store *store);
/*
 * Nothing else connects again after a loss, and this only takes a short step towards it. `*session` tells one
 * connection from the next. From now on, the database is given up once it has been silent for `patience`.
 */
MUST_USE bool store_reach(struct store *store, millis patience, uint64_t *session, struct error *error);

/* It waits for a quarter of `patience`. A holder that has been idle for all of it loses the lock. Unlocking
 * tells the others of any change. */
enum { LOCK_TRIES = 12 };
MUST_USE enum lock_result store_lock(struct store *store, millis patience, struct error *error);
void store_unlock(struct store *store);
bool store_is_locked(const struct store *store);
/* Of the last change that has been committed since the lock was taken, or 0. */
uint64_t store_revision_under_lock(const struct store *store);

MUST_USE bool store_get_revision(struct store *store, uint64_t *revision, struct error *error);
/* `visit` may read the store. If it fails, it has set `error`, and so does this. */
MUST_USE bool store_each_change(struct store *store, uint64_t after,
                                bool (*visit)(void *context, const struct change_note *note,
                                              struct error *error),
                                void *context, struct error *error);

/* These three commit by themselves. */
MUST_USE bool store_put_node(struct store *store, const struct node_record *record, struct error *error);
MUST_USE bool store_put_progress(struct store *store, const char *node_id, uint64_t applied,
                                 struct error *error);
/* Unless it has renewed its lease since. */
MUST_USE bool store_drop_node(struct store *store, const struct node_record *record, struct error *error);
MUST_USE bool store_each_node(struct store *store,
                              bool (*visit)(void *context, const struct node_record *record), void *context,
                              struct error *error);
