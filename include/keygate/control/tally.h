/* What one `keygate run` was allowed and refused, kept for its summary. Any thread may add to it. */
#pragma once

#include "keygate/control/usage_totals.h"
#include "keygate/http/request.h"
#include "keygate/policy/ports.h"

#include <pthread.h>
#include <stdatomic.h>

enum { TALLY_ROWS = 8, TALLY_ID_LEN = 16 };

struct tally_row {
    char what[512];
    uint64_t count;

    /* Of a refusal. The id and the cause are those of the latest. */
    const char *code;
    struct request_id id;
    char cause[768];
    bool is_for_body; /* something in the body was the cause */
    bool needs_edit;  /* `keygate allow` would not help */
    unsigned weight;  /* how likely it is to have mattered; 0 once the same request has passed */
    uint64_t order;   /* rises with time */
};

/*
 * The requests that had one outcome. `total` counts them all. The rows have the first few kinds or, for
 * refusals, those that rank highest.
 */
struct tally_side {
    uint64_t total;
    size_t count;
    struct tally_row rows[TALLY_ROWS];
};

enum tallied { TALLIED_ALLOWED, TALLIED_REFUSED, TALLIED_QUEUED, TALLIED_MOCKED, TALLY_SIDES };

struct tally {
    pthread_mutex_t mutex;
    struct tally_side sides[TALLY_SIDES];
    atomic_bool has_refusals;
    char *background;          /* a pattern on each line; it never changes */
    struct run_ports ports;    /* none for a remote run */
    uint64_t serial;           /* of a remote run: the sandbox's while it is that run's */
    char id[TALLY_ID_LEN + 1]; /* of a remote run: tells this node's tally from the others' */
    struct usage_totals *usage;
};

/*
 * `background` has a pattern on each line, for the METHOD URL of calls that the agent can do without. NULL
 * without memory.
 */
MUST_USE struct tally *tally_new(struct slice background);
void tally_free(struct tally *tally);
/* Whether a METHOD URL matches one of those patterns that tally_new() was given. */
bool tally_is_background(const struct tally *tally, struct slice request);
/* Counts one request. The row's `code` must be static, or NULL. */
void tally_note(struct tally *tally, enum tallied outcome, const struct tally_row *row);
/* A request has been allowed, so an earlier refusal of the same METHOD URL no longer matters. */
void tally_note_passed(struct tally *tally, struct slice request);
/* Puts first the refusals that most likely mattered: those of most weight, and then the latest. */
void tally_rank(struct tally *tally);
