/* What the parts of a remote run share. */
#pragma once

#include "remote.h"

#include "keygate/admin/remote.h"
#include "keygate/admin/views.h"

enum { TALLIES_MAX = 64 };

struct tally_ids {
    char items[TALLIES_MAX][TALLY_ID_LEN + 1];
    size_t count;
    bool is_incomplete;
};

struct remote_run {
    /* While the renewer runs, only it makes calls with these. */
    struct remote *user;  /* with the user's token */
    struct remote server; /* with none */

    /* These do not change once the threads have started. */
    struct tls *tls; /* NULL for plain HTTP */
    struct minted login;
    json_t *background;
    struct file_path ca_folder;
    struct run_ports ports;
    int listener;

    /* These are the renewer's. Times are on the clock since boot, which counts sleep. */
    json_t *ca;
    millis lease, renewed_at, next_renewal;
    long long newest_waiting;

    /* This is the acceptor's, until it has stopped: the tallies of the nodes that served the run. */
    struct tally_ids tallies;

    pthread_mutex_t mutex; /* for the next two */
    struct remote_addresses addresses;
    struct error denial; /* why the server last refused to renew the lease; empty once it has done so */

    atomic_bool is_stopping;
    atomic_bool has_news;
    atomic_bool is_cut_off;      /* the sandbox is known not to be active */
    atomic_bool wants_renewal;   /* a node says that the lease has run out */
    atomic_bool wants_addresses; /* none of them answered */
    _Atomic millis last_sent;    /* when the jail last sent anything */

    pthread_t renewer;
    int renewer_wakeup; /* an eventfd, or -1 */
    bool has_renewer, has_ended;
    struct acceptor *acceptor;
};

/* remote.c. Sends the run's login to `path`, as `remote`. False if no answer came. */
MUST_USE bool remote_run_call(const struct remote_run *run, struct remote *remote, const char *path,
                              struct admin_reply *reply, struct error *error);

/* renewer.c */
MUST_USE bool renewer_start(struct remote_run *run, struct error *error);
void renewer_stop(struct remote_run *run);
/* Has the renewer look at what is wanted of it. Any thread may call it. */
void renewer_wake(const struct remote_run *run);
/* Takes up an answer to a beginning or a renewal that was asked for at `asked_at`. */
void renewer_note_renewal(struct remote_run *run, const json_t *answer, millis asked_at);

/* acceptor.c */
MUST_USE bool acceptor_start(struct remote_run *run, struct error *error);
/* Resets the connections that are still open. */
void acceptor_stop(struct remote_run *run);

/* answers.c. Gives what a server elsewhere may decide of a sandbox, or NULL. */
MUST_USE json_t *answer_take_sandbox(const json_t *answer, struct error *error);
