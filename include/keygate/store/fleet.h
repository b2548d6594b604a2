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

/*
 * Whether the store is PostgreSQL, which several nodes can use. The functions below are only for such a
 * store.
 */
bool store_is_shared(const struct store *store);
/*
 * Says whether other processes use a store in a file. While they do, it has revisions and notes too, and its
 * lock is the roster's.
 */
void store_set_overlapped(struct store *store, bool is_overlapped);
/* Within a transaction, forgets every node's part of a budget, and every token that was minted for all. */
void store_drop_all_shares(struct store *store);

/* A descriptor that is readable when store_take_news() has something. It never changes. */
MUST_USE int store_watch(const struct store *store);
enum store_news { NEWS_OF_CHANGES = 1, NEWS_OF_NODES = 2 };
/* The `enum store_news` bits that have come since the last call. */
unsigned store_take_news(struct store *store);
/* Makes the descriptor from store_watch() readable. */
void store_ring(struct store *store);
/*
 * True if the store is connected. If it is not, this spends up to 50 ms on connecting again, which nothing
 * else does. `*session` changes with each new connection. From now on, the database is given up once it has
 * been silent for `lease`, or for half of it if there is another host, but at least for two seconds.
 */
MUST_USE bool store_reach(struct store *store, millis lease, uint64_t *session, struct error *error);

/* It waits for a quarter of `patience`. A holder that has been idle for all of it loses the lock. Unlocking
 * tells the others of any change. */
enum { LOCK_TRIES = 12 };
/*
 * Takes the lock under which changes are made, waiting for up to a quarter of `patience`. A holder that is
 * idle for all of `patience` loses it.
 */
MUST_USE enum lock_result store_lock(struct store *store, millis patience, struct error *error);
/* Gives up the lock, and tells the other nodes of any change. */
void store_unlock(struct store *store);
/* Whether this node holds the lock. */
bool store_is_locked(const struct store *store);
/* The revision of the last change committed since the lock was taken, or 0. */
uint64_t store_revision_under_lock(const struct store *store);

/* Reads the revision of the newest change. */
MUST_USE bool store_get_revision(struct store *store, uint64_t *revision, struct error *error);
/*
 * Visits the notes of changes later than the revision `after`. `visit` may read the store, and sets `error`
 * if it fails.
 */
MUST_USE bool store_each_change(struct store *store, uint64_t after,
                                bool (*visit)(void *context, const struct change_note *note,
                                              struct error *error),
                                void *context, struct error *error);

/* Writes a node's row, which renews its lease. It commits by itself. */
MUST_USE bool store_put_node(struct store *store, const struct node_record *record, struct error *error);
/* Records the revision that a node has applied, and tells the others. It commits by itself. */
MUST_USE bool store_put_progress(struct store *store, const char *node_id, uint64_t applied,
                                 struct error *error);
/* Deletes a node's row, unless it has renewed its lease since `record` was read. It commits by itself. */
MUST_USE bool store_drop_node(struct store *store, const struct node_record *record, struct error *error);
/* Visits each node's row. */
MUST_USE bool store_each_node(struct store *store,
                              bool (*visit)(void *context, const struct node_record *record), void *context,
                              struct error *error);
