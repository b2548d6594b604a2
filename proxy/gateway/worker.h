/* What one worker's connections and exchanges share. */
#pragma once

#include "journal.h"

#include "keygate/control/standing.h"
#include "keygate/net/dial.h"
#include "keygate/net/pool.h"

struct gateway {
    struct loop *loop;
    struct state *state;
    uint64_t policy_era; /* the last that this worker has reviewed */

    struct journal journal;
    struct resolver *resolver;
    struct cache leaves;
    struct pool pool;

    struct list clients;
    struct list strangers; /* clients that have not logged in, oldest first */
    size_t strangers_max;
    struct list exchanges;
};

static inline const struct settings *gateway_settings(const struct gateway *gateway)
{
    return &gateway->state->policy->settings;
}
