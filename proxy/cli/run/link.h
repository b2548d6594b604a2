/* `keygate run`'s channel to the server. The sandbox works only while it is open. */
#pragma once

#include "remote/remote.h"

#include "keygate/os/roster.h"

struct run_link {
    const struct home *home;
    struct remote_run *remote; /* with a server elsewhere, which takes the channel's place */
    int channel;               /* -1 while no server is there */
    int listener;              /* the jail's, or -1 */
    json_t *sandbox;           /* the server's answer to `begin` */
    json_t *background;        /* as it was sent with `begin`, or NULL */
    json_t *budget;            /* the same */
    json_t *ports;             /* as they were sent with the listener */
    bool has_rejoined;         /* after a server was lost, with its tally */

    /* A server that a restart has replaced may still have streams of this run, so its channel stays open. */
    bool is_retired, is_moving; /* the server on `channel` has been replaced; the next has yet to be joined */
    int old_channels[ROSTER_SIZE];
    size_t old_count;
    json_t *old_tally; /* the sum of those that have ended, or NULL */
};

/* Starts a server if none is running. This and the next two print any error. */
MUST_USE enum status run_link_open(struct run_link *link, const struct home *home);
/* Gives an object with each profile's `folder` patterns, which is the caller's. */
MUST_USE enum status run_link_folders(struct run_link *link, json_t **folders);
/* Takes over `input`. */
MUST_USE enum status run_link_begin(struct run_link *link, json_t *input);
/* Takes over `listener` and `ports`, and has the server accept connections. */
MUST_USE bool run_link_listen(struct run_link *link, int listener, json_t *ports, struct error *error);

/* Call it just before the command starts, when `run` forks no more. */
MUST_USE bool run_link_start(struct run_link *link, const struct run_ports *ports, struct error *error);

/* What to wait on; and, after any wait, notices a server that has gone, and rejoins the next. */
int run_link_descriptor(const struct run_link *link);
void run_link_tend(struct run_link *link, bool is_readable);

/* Ends the sandbox. Returns the server's tally, or NULL if it cannot be reached. */
json_t *run_link_end(struct run_link *link);
void run_link_free(struct run_link *link);
