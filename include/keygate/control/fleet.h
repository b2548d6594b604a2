/*
 * One node among those that share a store. With a store in a file, none of this does anything, but during
 * an overlap (overlap.h).
 *
 * A node serves only while it has a lease, which runs from before it last asked the store for changes. So
 * once a change is committed, every node soon has it in force or has stopped serving, whatever their clocks
 * say.
 */
#pragma once

#include "keygate/base/list.h"
#include "keygate/control/overlap.h"
#include "keygate/store/fleet.h"

#include <jansson.h>

struct control;
struct control_task;

/* This node's view of the fleet. Times are on the clock since boot. */
struct fleet {
    bool is_shared, is_member; /* only a server is a member; a command is not */
    struct node_record self;
    uint64_t session;  /* the connection over which it last read everything */
    uint64_t reported; /* the revision that its row in the store says that it has applied */
    unsigned lock_depth;
    bool is_following, lacks_lease;
    millis next_renewal;
    struct error problem; /* the latest failure of the store */

    struct list peers; /* this node among them */
    millis peers_read; /* when the query that gave `peers` began */
    struct list confirmations;
    struct overlap overlap;
};

/* Whether other processes may be serving from the store. */
static inline bool fleet_has_peers(const struct fleet *fleet)
{
    return fleet->is_shared || fleet->overlap.is_on;
}

/* Among how many a budget is shared out, or 0 if this process takes no part of one. */
size_t fleet_size(const struct fleet *fleet);

/* Loads the whole state from the store. */
MUST_USE bool fleet_open(struct control *control, struct error *error);
/* Registers this server as a node, and gets its first lease. */
MUST_USE bool fleet_join(struct control *control, struct error *error);
/* Removes this node from the store, and ends every wait for confirmation. */
void fleet_close(struct control *control);
/*
 * Renews the lease and applies other nodes' changes. Call it when store_watch() is readable, and at least
 * every FLEET_TICK_MS.
 */
void fleet_attend(struct control *control);
enum { FLEET_TICK_MS = 50 };

/*
 * Until fleet_unlock(), no other node makes a change, and the state has all that they have made. Calls may
 * nest. If the lock cannot be had, every write to the store fails until fleet_unlock().
 */
void fleet_lock(struct control *control);
/* As fleet_lock(), but waits only briefly. It is for work that can be done later. */
void fleet_try_lock(struct control *control);
void fleet_unlock(struct control *control);
/* Whether the store would take a write: it is not shared, or this node has the lock and has caught up. */
bool fleet_may_write(const struct control *control);
/* The number of the last change that this node has applied. */
uint64_t fleet_revision(const struct control *control);

/* Whether a process other than this one has that id, and may still be serving. */
bool fleet_has_other(struct control *control, const char *node_id);
/* Whether another node with that id has its lease, or lost it less than `grace` ago. */
bool fleet_may_regain(struct control *control, const char *node_id, millis grace);
/*
 * The latest that the slowest wall clock of the other nodes can be showing, or NEVER if there are none. False
 * if this process cannot know, since it is no node or is out of touch.
 */
MUST_USE bool fleet_slowest_clock(const struct control *control, millis *time);
/* For `status`: sets `nodes` and `policies_differ`. */
void fleet_view(struct control *control, json_t *object);

/*
 * A wait until every node has applied all changes that this one has now, or has lost its lease. Unlink it to
 * stop waiting.
 */
struct confirmation {
    struct link link;
    uint64_t revision, reloads;
    millis since;
    bool knows_nodes; /* the nodes' rows have been read since the wait began */
    /* Takes over `nodes`, which says how each stands; it is NULL if this node stops first, or a process
     * of its home can be neither heard nor ended. It is empty for a store in a file. */
    void (*done)(struct control *control, struct confirmation *confirmation, json_t *nodes);
};

/* Starts a wait. The caller sets `done` first, which fleet_attend() calls later. */
void fleet_await(struct control *control, struct confirmation *confirmation);
/* Blocks until no wait is left. */
void fleet_await_all(struct control *control);
/* Calls `sequel` with the task once the other nodes have confirmed, or at once if the store is not shared. */
void control_task_confirm(struct control *control, struct control_task *control_task,
                          void (*sequel)(struct control *, struct control_task *));
