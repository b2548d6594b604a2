#include "keygate/gateway/gateway.h"

#include "gateway/client/client.h"
#include "gateway/client/own_client.h"
#include "gateway/exchange/certificate.h"
#include "gateway/origin/upstream.h"

#include "keygate/base/wipe.h"
#include "keygate/control/control.h"
#include "keygate/net/socket.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

/* Short enough that a key cannot outlive its expiry by a second. */
#define ORPHAN_PATIENCE (SECOND / 2)
/* About as long as an agent takes between two calls to its model. */
#define SPARE_PATIENCE (10 * SECOND)

/* Clients that never log in may take a quarter of the descriptors. */
static size_t room_for_strangers(size_t workers)
{
    return size_min(socket_allowance() / 4, 16384) / workers + 16;
}

static void *start(struct loop *loop, size_t workers, void *shared)
{
    struct control *control = shared;
    struct gateway *gateway = malloc(sizeof *gateway);
    if (!gateway)
        return NULL;
    *gateway = (struct gateway){
        .loop = loop,
        .state = &control->state,
        .policy_era = control->state.policy_era,
        .key_era = control->state.key_era,
        .leaves = tls_leaf_cache(),
        .needles = gateway_needle_cache(),
        .scrubbed.sensitive = true,
        .strangers_max = room_for_strangers(workers),
        .strangers_account = { .ledger = &control->state.ledger, .sharers = workers - 1 },
        .spares_account = { .ledger = &control->state.ledger, .sharers = 4 * workers - 1 },
        .spare_buffers.holding.account = &gateway->spares_account,
    };
    if (!journal_init(&gateway->journal, loop, control->audit) || !(gateway->jobs = jobs_new(loop)) ||
        !(gateway->resolver = resolver_new(loop))) {
        jobs_free(gateway->jobs);
        journal_free(&gateway->journal);
        free(gateway);
        return NULL;
    }
    resolver_configure(gateway->resolver, gateway_settings(gateway)->dns);
    return gateway;
}

static void accept_client(void *own, int fd, const struct endpoint *peer, void *tag)
{
    client_accept(own, fd, peer, tag);
}

static void adopt_client(void *own, const struct passed_stream *passed)
{
    client_adopt(own, passed);
}

static void tick_clients(struct gateway *gateway, millis now)
{
    LIST_EACH(link, &gateway->clients)
        client_tick(CONTAINER_OF(link, struct client, link), now);
}

static void review_clients(struct gateway *gateway)
{
    millis now = clock_wall();
    LIST_EACH(link, &gateway->clients)
        client_review(CONTAINER_OF(link, struct client, link), now);
}

static void wake(void *own)
{
    struct gateway *gateway = own;
    tasks_wake(gateway->loop, &gateway->storing);
    own_clients_start(gateway);
}

static void tick(void *own)
{
    struct gateway *gateway = own;
    millis now = clock_steady();
    resolver_tick(gateway->resolver);
    pool_tick(&gateway->pool, now);
    pool_evict_if(&gateway->pool, certificate_has_lapsed, gateway);
    tasks_wake(gateway->loop, &gateway->starved);
    tasks_wake(gateway->loop, &gateway->awaiting_room);
    spare_buffers_expire(&gateway->spare_buffers, now - SPARE_PATIENCE);
    wake(gateway);
    exchanges_review(gateway, false, false); /* for expiry */
    review_clients(gateway);
    upstream_h2_discard_orphans(gateway, now - ORPHAN_PATIENCE);
    exchanges_tick(gateway, now);
    tick_clients(gateway, now);
    counters_set(&gateway->counters, COUNTER_CONNECTIONS, gateway->clients.count);
    counters_set(&gateway->counters, COUNTER_STRANGERS, gateway->strangers.count);
    counters_set(&gateway->counters, COUNTER_STREAMS, gateway->exchanges.count);
    wipe_unused_stack();
}

static size_t review(void *own)
{
    struct gateway *gateway = own;
    bool reloaded = gateway->policy_era != gateway->state->policy_era;
    bool keys_changed = reloaded || gateway->key_era != gateway->state->key_era;
    gateway->policy_era = gateway->state->policy_era;
    gateway->key_era = gateway->state->key_era;
    if (keys_changed)
        cache_clear(&gateway->needles);
    if (reloaded) {
        cache_clear(&gateway->leaves);
        pool_clear(&gateway->pool);
        resolver_configure(gateway->resolver, gateway_settings(gateway)->dns);
    }
    size_t cut = exchanges_review(gateway, reloaded, keys_changed);
    review_clients(gateway);
    pool_evict_if(&gateway->pool, certificate_has_lapsed, gateway);
    upstream_h2_discard_orphans(gateway, NEVER);
    if (gateway->state->draining)
        tick_clients(gateway, clock_steady());
    journal_hurry(&gateway->journal);
    return cut;
}

static void count(void *own, struct census *census)
{
    const struct gateway *gateway = own;
    census->connections += gateway->clients.count + own_clients_worth_waiting_for(gateway);
    census->streams += gateway->exchanges.count;
}

static void stop(void *own)
{
    struct gateway *gateway = own;
    LIST_EACH(link, &gateway->clients)
        client_abort(CONTAINER_OF(link, struct client, link), END_SHUTDOWN);
    own_clients_stop(gateway);
    jobs_free(gateway->jobs);
    pool_clear(&gateway->pool);
    resolver_free(gateway->resolver);
    journal_hurry(&gateway->journal);
    loop_settle(gateway->loop);
    cache_clear(&gateway->leaves);
    cache_clear(&gateway->needles);
    buffer_free(&gateway->scrubbed);
    spare_buffers_expire(&gateway->spare_buffers, NEVER);
    table_free(&gateway->shared_dials);
    journal_free(&gateway->journal);
    free(gateway);
}

const struct worker_callbacks gateway_callbacks = {
    .start = start,
    .accept = accept_client,
    .adopt = adopt_client,
    .tick = tick,
    .wake = wake,
    .review = review,
    .count = count,
    .stop = stop,
};
