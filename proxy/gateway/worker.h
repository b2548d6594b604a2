/* What one worker's connections and exchanges share. */
#pragma once

#include "counters.h"
#include "journal.h"
#include "spare_buffers.h"

#include "keygate/control/standing.h"
#include "keygate/net/dial.h"
#include "keygate/net/job.h"
#include "keygate/net/pool.h"
#include "keygate/net/share.h"
#include "keygate/scrub/scrubber.h"
#include "keygate/scrub/searched_blocks.h"

struct gateway {
    struct loop *loop;
    struct state *state;
    uint64_t policy_era, key_era; /* the last that this worker has reviewed */

    struct journal journal;
    struct counters counters;
    struct resolver *resolver;
    struct jobs *jobs;
    struct cache leaves;
    struct cache needles;   /* by host name, and by sandbox for one that has captured tokens */
    struct buffer scrubbed; /* scratch */
    struct searched_blocks searched_blocks; /* of calls to models */
    struct pool pool;
    struct table shared_dials; /* dials that other exchanges may wait for */
    struct list orphaning;     /* HTTP/2 connections whose queue may hold the key of a request that is gone */
    struct list starved;       /* exchanges that wait for one of their sandbox's slots */
    struct list awaiting_room; /* exchanges that wait for their sandbox's allowance of held bodies */
    struct spare_buffers spare_buffers;
    struct account spares_account;

    struct list storing; /* exchanges that wait for the control thread */
    struct list own_clients;

    struct list clients;
    struct list strangers; /* clients that have not logged in, oldest first */
    size_t strangers_max;
    struct account strangers_account; /* its own, so that it can always make room in it for a newcomer */
    struct list exchanges;
};

/* A reference to the keys that a host may know, or NULL if no credential is bound to it. False without
 * memory. */
MUST_USE bool gateway_needles(struct gateway *gateway, const struct sandbox *sandbox, const struct host *host,
                              struct needles **needles);
/* Every stored key that is shared, or is that of the sandbox's owner. The caller releases them. */
MUST_USE bool gateway_stored_needles(struct gateway *gateway, const struct sandbox *sandbox,
                                     struct needles **needles);
/* Adds a host's keys to needles that are not sealed yet, making them if they are NULL and the host has any.
 */
MUST_USE bool host_add_needles(const struct state *state, const struct sandbox *sandbox,
                               const struct host *host, struct needles **needles);
struct cache gateway_needle_cache(void);

static inline const struct settings *gateway_settings(const struct gateway *gateway)
{
    return &gateway->state->policy->settings;
}

/* `sandbox` is NULL for a client that has not logged in. */
static inline struct share *gateway_share(const struct gateway *gateway, const struct sandbox *sandbox)
{
    return share_of(gateway->loop, sandbox ? sandbox->record.id : 0);
}
