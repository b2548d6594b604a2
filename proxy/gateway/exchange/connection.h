/* Finding an exchange a connection to its origin, and another if that one fails before any harm is done. */
#pragma once

#include "steps.h"

struct connection {
    struct upstream *upstream; /* the origin's side; NULL unless the request is being sent or answered */
    struct endpoint endpoint;  /* port 0 until one is dialled */
    uint64_t certificate_id;   /* of the client certificate that its connection or dial presents, or 0 */

    struct dial *dial;               /* while one is under way */
    struct shared_dial *shared_dial; /* while others may wait for that dial */
    struct task look_again;          /* waits for another's dial, or for a slot */
    unsigned dial_limit;             /* how many may dial at once, as an earlier dial has shown; 0 before */
    bool holds_slot;                 /* one of the sandbox's max_connections */

    unsigned failures;    /* of tries to send it */
    bool was_unprocessed; /* the origin said that it did nothing with the last try */
};

MUST_USE enum step step_connect(struct exchange *exchange);

/* Cancels a dial or the wait for one, and gives the slot back. */
void connection_stop_dialling(struct exchange *exchange);
/* The same, and cancels the request. If `discards_key`, none of it may leave, at any cost to other streams.
 */
void connection_drop(struct exchange *exchange, bool discards_key);
/* Lets go of a side that has ended the request by itself. */
void connection_detach(struct exchange *exchange);
