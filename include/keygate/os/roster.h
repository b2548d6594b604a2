/*
 * The server processes of one home. There is more than one from a restart until the old one has ended. They
 * share a page of memory, and locks that the kernel gives up when their holder dies.
 *
 * A process has one roster, so these functions take none. Any thread may call them, but a lock belongs to the
 * whole process.
 */
#pragma once

#include "keygate/base/error.h"
#include "keygate/base/units.h"

#include <stdatomic.h>
#include <sys/types.h>

enum { ROSTER_SIZE = 64, ROSTER_ID_SIZE = 24 };

/* How long a process may hold up the others before it is ended. */
#define ROSTER_PATIENCE (5 * SECOND)

enum process_stage {
    PROCESS_PREPARING, /* it takes no traffic yet */
    PROCESS_STARTING,  /* it follows every change, and is about to take over */
    PROCESS_IN_CHARGE, /* no other process can end it */
    PROCESS_RETIRED,   /* it serves only the connections that it has */
};

struct roster_entry {
    pid_t pid;
    char id[ROSTER_ID_SIZE]; /* as a node; it is set before PROCESS_STARTING */
    _Atomic enum process_stage stage;
    _Atomic uint64_t revision, reloads; /* those of the roster that it has in force */
    atomic_bool must_stop;              /* as at SIGTERM */
    atomic_bool must_end;               /* its starter kills it */
};

/* Raise ROSTER_VERSION with any change to this, or to what the processes expect of each other. */
struct roster {
    uint64_t version;
    _Atomic uint64_t revision, reloads; /* the newest change to a store in a file, and a count of reloads */
    _Atomic uint64_t streams_cut;       /* by following a change, and not yet told to whoever made it */
    _Atomic int runs_to_rejoin;         /* of the last process, which have yet to join the next */
    char log_head[64];                  /* under ROSTER_LOG */
    struct roster_entry entries[ROSTER_SIZE];
};

/*
 * Enters this process in the roster that `inherited` holds. If that is -1, or of another version, it makes a
 * new one. Without the means to, the process stays alone, and roster_descriptor() is -1.
 */
MUST_USE bool roster_join(int inherited, struct error *error);
/* Whether roster_join() took the inherited one. */
bool roster_is_inherited(void);
MUST_USE int roster_descriptor(void);
struct roster *roster_shared(void);
struct roster_entry *roster_self(void);
/* The next other process that is alive, after `last` or from the start for NULL. NULL at the end. */
struct roster_entry *roster_next(const struct roster_entry *last);
#define ROSTER_EACH(other) for (struct roster_entry * (other) = NULL; ((other) = roster_next(other));)

/* Whether another process is in charge, or about to be. Without one, no command can reach a retired process.
 */
bool roster_has_successor(void);
/* Has all others killed but the one in charge, and waits for that. True if no other is left. */
MUST_USE bool roster_end_others(void);

enum roster_lock { ROSTER_LOG, ROSTER_STORE, ROSTER_LOCKS };

/* A holder that outlasts ROSTER_PATIENCE is ended. If it is in charge, this fails instead. */
MUST_USE bool roster_lock(enum roster_lock lock, struct error *error);
void roster_unlock(enum roster_lock lock);
