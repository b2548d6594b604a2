/*
 * The owner of the store and the state. A server has one, on its control thread. With no server, a command
 * makes one for itself. Whoever opens one must hold the home's lock.
 */
#pragma once

#include "keygate/audit/writer.h"
#include "keygate/control/alarms.h"
#include "keygate/control/disk.h"
#include "keygate/control/fleet.h"
#include "keygate/control/revoked_owners.h"
#include "keygate/control/state.h"
#include "keygate/control/timekeeping.h"
#include "keygate/net/workers.h"

/* What the store has of CAs; see authority.h. */
struct authorities {
    size_t count;
    millis since, next_at; /* when the present CA began to sign, and when the next will */
    struct digest digest;  /* of the files as they were last written */
};

/* The file that keeps a second record of revocations; see revocations.h. */
struct revocations {
    int fd; /* 0 until the file has been read, and always if the store is shared */
    off_t end;
    struct buffer unsaved;
};

struct control {
    struct home home;
    struct store *store;
    struct revocations revocations;
    struct timekeeping timekeeping;
    struct audit *audit;
    struct disk disk;
    struct state state;
    struct fleet fleet;
    struct authorities authorities;
    struct expiry_watch expiry_watch;
    struct revoked_owners revoked_owners;
    struct issuers *issuers;        /* while the admin API is served, or NULL */
    struct tokens *tokens;          /* of the admin API over TCP, or NULL */
    struct workers *workers;        /* NULL when no server runs */
    struct diagnostics diagnostics; /* of the last attempt to load the policy */

    struct list items; /* the inbox's open ones, oldest first */
    struct table items_by_id;
    struct list notifications, logins;
    millis next_tally_sweep;   /* since boot */
    struct own_request *fetch; /* the latest request that a command had keygate send; or NULL */
    millis next_clean_up;      /* since boot */
    uint64_t alarms_raised[SERVER_ALARMS];
    struct notification_count told_of_alarms;

    struct file_path log_path;    /* or "stdout" */
    struct settings started_with; /* only the settings that a reload cannot change */
    struct runner *runner;        /* of a confined server, which runs no command itself; otherwise NULL */
    struct arena arena;
    uint64_t saved_seq;
    bool log_is_down, store_is_down;
    struct error store_problem; /* while it is down */
    millis started;
};

/*
 * Opens the store and the log, and loads the policy and the state. An invalid policy is no failure, but
 * leaves `state.policy` NULL. Call control_close() even if this fails.
 */
MUST_USE bool control_open(struct control *control, const struct home *home, bool serving,
                           struct error *error);
/* Loads the CA and starts the workers, which get the control as their `shared`. It needs a valid policy. */
MUST_USE bool control_start(struct control *control, const struct worker_callbacks *job, struct error *error);
/*
 * For a command with no server. Runs one worker, with no listener, until keygate's own requests have been
 * answered or `patience` has run out.
 */
MUST_USE bool control_send_alone(struct control *control, const struct worker_callbacks *job, millis patience,
                                 struct error *error);
/* Call it once a second. Does all that is due by the clock, such as syncing the log and saving counts. */
void control_tick(struct control *control);
/*
 * Call it when meters_bell() is readable. Stores the uses that requests wait for, runs control tasks, and
 * pauses quarantined sandboxes.
 */
void control_attend(struct control *control);
/*
 * store_commit() for a change that no command waits for. Says on standard error when the store starts or
 * stops failing.
 */
MUST_USE bool control_commit(struct control *control, struct error *error);
/* Reads the usage that other nodes have stored, of secrets or of sandboxes as `topic` says. */
void control_refresh_usage(struct control *control, enum change_topic topic);
/* Queues a request of keygate's own, and wakes a worker to send it. */
void control_send_own_request(struct control *control, struct own_request *own_request);
/* Logs that the process with that id takes over. */
void control_log_restart(struct control *control, const char *successor);
/* Leaves new connections to a newer process, and asks each client to move there after its next request. */
void control_retire(struct control *control);
/* Stops accepting connections, and closes each as it falls idle. New ones queue if there is a successor. */
void control_drain(struct control *control, bool has_successor);
/* Stops the workers, saves what is unsaved, and frees everything. */
void control_close(struct control *control);

/* Where the log is: as the policy says or, with no valid policy, where it was last written. */
struct file_path control_log_path(const struct home *home, const struct policy *policy,
                                  const struct file_path *last);
