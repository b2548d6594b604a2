/*
 * The time after a restart in which several processes serve from one home. They share the log under a lock.
 * With a store in a file they also act as a fleet, whose lock and list of nodes are in the roster
 * (os/roster.h). There are no leases: an old process that falls behind is ended.
 */
#pragma once

#include "keygate/os/roster.h"

#include <jansson.h>

struct control;

struct overlap {
    bool is_on;
    size_t others; /* alive at the last look */
    struct overlap_peer {
        pid_t pid; /* 0 if the entry was free */
        char id[ROSTER_ID_SIZE];
        uint64_t progress;
        millis behind_since; /* steady; 0 while it keeps up */
    } peers[ROSTER_SIZE];    /* by entry of the roster */
};

enum { OVERLAP_TICK_MS = 10 };

/* Prepares for another process to open the store and the log. It does nothing if the overlap is on. */
MUST_USE bool overlap_begin(struct control *control, struct error *error);
/* Call it every OVERLAP_TICK_MS while the overlap is on. Applies the others' changes, and ends laggards. */
void overlap_attend(struct control *control);
/* Ends the overlap if no other process is left. No new one may be on its way. */
void overlap_end_if_alone(struct control *control);
/* Has the other processes reload the policy, as this one has just done. */
void overlap_announce_reload(const struct control *control);
/* Ends the old processes, which cannot learn of a restriction. False if one is left. Any thread may call it.
 */
MUST_USE bool overlap_end_uninformed(void);
/* For `status`: the ids of the processes that a restart has replaced. */
json_t *overlap_view(void);
