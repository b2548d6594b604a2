#pragma once

#include "keygate/control/control.h"
#include "keygate/store/spending.h"

/*
 * How long to wait beyond another node's lease. Clocks run at different rates, and its workers need a tick to
 * cut their streams.
 */
#define LEASE_MARGIN (SECOND / 2)

struct peer {
    struct link link;
    struct node_record record;
    millis beat_seen; /* when we first read its present `beat`; its lease began before that */
};

/* Reads every node's row into `fleet.peers`. On failure, `fleet.problem` says why. */
MUST_USE bool peers_read(struct control *control);
/*
 * Starts every peer's lease afresh. It is for when this node has been out of touch, as they may have been
 * too.
 */
void peers_doubt(struct control *control);
/* Removes from the store the nodes whose lease ran out long ago, or that have been restarted. */
void peers_prune(struct control *control);
/* Calls `done` for each wait that is over. */
void confirmations_settle(struct control *control);
/* Frees the peers, and ends every wait. */
void peers_free(struct control *control);

/* Whether every other process of this home has what the wait is for. */
bool overlap_has_confirmed(const struct control *control, const struct confirmation *confirmation);
/* Whether another process of this home has that id. */
bool overlap_has_process(const char *node_id);
