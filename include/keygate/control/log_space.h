/*
 * Sharing the audit log's disk. Each sandbox has a share, and all clients with no valid login have one
 * between them. A share has an allowance for refusals and alarms, past which they are counted in `summary`
 * lines. While the disk is low, the shares that have logged the most get no more requests.
 */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/list.h"
#include "keygate/base/name.h"
#include "keygate/base/units.h"

#include <pthread.h>
#include <stdatomic.h>

struct sandbox;

/* One sandbox's use of the log, or that of all clients with no login. A zeroed one is ready for use. */
struct log_share {
    struct sandbox *sandbox; /* whose it is; NULL for the anonymous share */
    _Atomic uint64_t logged; /* bytes of all its lines and recordings, halved each day */

    /* The rest is under the space's mutex. */
    uint64_t spent;                /* of its allowance */
    millis refilled, next_summary; /* since boot */
    struct link link;              /* in the space's list, while the fields below are in use */
    struct buffer kinds, seen;
};

/* The log's disk, and the shares that are flooding it. A zeroed one is ready for use. */
struct log_space {
    _Atomic int64_t free; /* bytes on the disk at the last look, less those logged since */
    _Atomic int64_t low;  /* the disk is low with less than this free; 0 if the log is not in a file */
    struct log_share anonymous;
    pthread_mutex_t mutex;
    struct list floods; /* shares whose refusals are being counted; it holds their sandboxes */
};

/* A refusal or an alarm. Those with the same first five fields are of one kind. */
struct log_event {
    bool is_alarm;
    const char *code;                       /* static */
    const char *rule, *credential, *target; /* names, or NULL */
    const char *cause, *host;
    struct slice method, path;
};

enum log_form { LOG_IN_FULL, LOG_IN_BRIEF, LOG_COUNTED };

/* Says how much of the event to log. Any thread may call it. */
MUST_USE enum log_form log_space_admit(struct log_space *space, struct log_share *share,
                                       const struct log_event *event);
/* Counts an event whose line could not be written, for the next summary. Any thread may call it. */
void log_space_count(struct log_space *space, struct log_share *share, const struct log_event *event);
/* Counts a line of `bytes` as logged by the share. Any thread may call it. */
void log_space_charge(struct log_space *space, struct log_share *share, size_t bytes);
/* As log_space_charge(), for a line that log_space_admit() let through. It uses up allowance too. */
void log_space_spend(struct log_space *space, struct log_share *share, size_t bytes);
/* Whether the disk is low, and the share has logged more than a quarter of what is still free. */
bool log_share_is_overdrawn(const struct log_space *space, const struct log_share *share);

/* Writes the summaries that are due. With `is_last` it writes all, and frees what the shares hold. */
void log_space_summarise(struct log_space *space, bool is_last, struct buffer *lines);
