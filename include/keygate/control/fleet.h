/*
 * One node among those that share a store. With a store in a file, none of this does anything.
 *
 * A node serves only while it has a lease, which runs from before it last asked the store for changes. So
 * once a change is committed, every node soon has it in force or has stopped serving, whatever their clocks
 * say.
 */
#pragma once

#include "keygate/base/list.h"
#include "keygate/store/fleet.h"

#include <jansson.h>

struct control;
struct control_task;

/* Times are since this machine's boot. */
struct fleet {
    bool is_shared, is_member; /* a command that finds no server is no member */
    struct node_record self;
    uint64_t session, reported; /* with which it last read everything; the revision that it has owned up to */
    unsigned lock_depth;
    bool is_following, lacks_lease;
    millis next_renewal;
    struct error problem; /* the last */

    struct list peers; /* this node among them */
    millis peers_read; /* from before that query */
    struct list confirmations;
};

/* The first reads the whole store. The second makes this a node, and gets its first lease. */
MUST_USE bool fleet_open(struct control *control, struct error *error);
MUST_USE bool fleet_join(struct control *control, struct error *error);
void fleet_close(struct control *control);
/* When store_watch() is readable, and at least this often. */
void fleet_attend(struct control *control);
enum { FLEET_TICK_MS = 50 };

/*
 * Between these, no other node makes a change, and the state has all that they have made. They nest. If the
 * lock cannot be had, the store takes no change, as if it had failed.
 */
void fleet_lock(struct control *control);
/* The same, for what can as well be done later: it waits only briefly. */
void fleet_try_lock(struct control *control);
void fleet_unlock(struct control *control);
bool fleet_may_write(const struct control *control);
/* Of the last change that the state has. */
uint64_t fleet_revision(const struct control *control);

/* Whether a process other than this one has that id, and may still be serving. */
bool fleet_has_other(struct control *control, const char *node_id);
/* Whether it may yet come back with what it was doing: its lease ran out less than `grace` ago, if at all. */
bool fleet_may_regain(struct control *control, const char *node_id, millis grace);
/*
 * The latest that the slowest wall clock of the other nodes can be showing, or NEVER if there are none. False
 * if this process cannot know, since it is no node or is out of touch.
 */
MUST_USE bool fleet_slowest_clock(const struct control *control, millis *time);
/* For `status`: sets `nodes` and `policies_differ`. */
void fleet_view(struct control *control, json_t *object);

/* A wait until every node has all that this one has now, or has lost its lease. Unlinking it ends the wait.
 */
struct confirmation {
    struct link link;
    uint64_t revision;
    millis since;
    bool knows_nodes; /* as they were after it began */
    /* Takes over `nodes`, which says how each stands; it is NULL if this node stops first. */
    void (*done)(struct control *control, struct confirmation *confirmation, json_t *nodes);
};

/* Set `done` first. It is called later, by fleet_attend(). */
void fleet_await(struct control *control, struct confirmation *confirmation);
/* Blocks until no wait is left. */
void fleet_await_all(struct control *control);
/* Has the control task run again, by `sequel`, after such a wait; or at once, if there are no other nodes. */
void control_task_confirm(struct control *control, struct control_task *control_task,
                          void (*sequel)(struct control *, struct control_task *));
