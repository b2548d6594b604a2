#pragma once

#include "keygate/control/control.h"

/* Beyond a lease, for clocks that run at different rates, and for the workers' next tick to cut its streams.
 */
#define LEASE_MARGIN (SECOND / 2)

struct peer {
    struct link link;
    struct node_record record;
    millis beat_seen; /* after it first had this beat, and so after its lease began */
};

/* fleet_peers.c */
MUST_USE bool peers_read(struct control *control);
/* After this node has been out of touch, when the others may have been too. */
void peers_doubt(struct control *control);
/* Removes from the store those that are long gone, or have a successor. */
void peers_prune(struct control *control);
void confirmations_settle(struct control *control);
/* Frees the peers, and ends every wait. */
void peers_free(struct control *control);
