/*
 * Finding an exchange a way to its origin: a pooled connection, a dial that is under way, or a new one.
 *
 * Until a dial ends, nobody knows whether the origin multiplexes, so a burst of requests waits behind the
 * first. If it does not, they dial a few at a time, or their handshakes would time each other out. And since
 * one HTTP/2 client connection can ask for a hundred HTTP/1.1 ones, each of those takes one of the sandbox's
 * max_connections slots. Whoever waits is woken to look again.
 */
#include "exchange_internal.h"
#include "gateway/origin/upstream.h"

#include "keygate/os/clock.h"

#include <stdlib.h>

enum { STARVED_SEARCHED = 64, DIALS_AT_ONCE = 32 };

/* The dials under way to one origin. */
struct shared_dial {
    unsigned dials, limit;
    struct table_entry entry;
    struct pool_key key;
    struct list followers;
};

static struct exchange *waiter_of(struct link *link)
{
    return CONTAINER_OF(link, struct exchange, reconnect.link);
}

static struct pool_key key_for(const struct exchange *exchange, const struct endpoint *endpoint)
{
    struct pool_key key;
    pool_key_set(&key, exchange->sandbox->record.id, &exchange->request->origin, endpoint);
    return key;
}

static bool take_slot(struct exchange *exchange)
{
    struct sandbox *sandbox = exchange->sandbox;
    if (exchange->holds_slot)
        return true;
    exchange->holds_slot =
        load_take_origin_slot(&sandbox->load, sandbox_connection_limit(exchange->gateway->state, sandbox));
    if (!exchange->holds_slot)
        list_append(&exchange->gateway->starved, &exchange->reconnect.link);
    return exchange->holds_slot;
}

/* Those that this misses, on another worker or far down the list, are woken by the next tick. */
static void give_slot_back(struct exchange *exchange)
{
    if (!exchange->holds_slot)
        return;
    exchange->holds_slot = false;
    load_return_origin_slot(&exchange->sandbox->load);
    struct link *link = exchange->gateway->starved.first;
    for (int searched = 0; link && searched < STARVED_SEARCHED; searched++, link = link->next) {
        if (waiter_of(link)->sandbox == exchange->sandbox) {
            list_append(&exchange->gateway->loop->tasks[STAGE_WORK], link);
            return;
        }
    }
}

/* `limit` is how many may dial at once from now on, or 0 if this dial has shown nothing about that. */
static void leave_shared_dial(struct exchange *exchange, unsigned limit)
{
    struct shared_dial *shared_dial = exchange->shared_dial;
    if (!shared_dial)
        return;
    exchange->shared_dial = NULL;
    size_t woken = --shared_dial->dials == 0 || (limit != 0 && limit != shared_dial->limit)
                       ? shared_dial->followers.count
                       : 1;
    shared_dial->limit = limit ? limit : shared_dial->limit;
    for (; woken > 0 && shared_dial->followers.first; woken--) {
        waiter_of(shared_dial->followers.first)->dial_limit = shared_dial->limit;
        list_append(&exchange->gateway->loop->tasks[STAGE_WORK], shared_dial->followers.first);
    }
    if (shared_dial->dials == 0) {
        table_remove(&exchange->gateway->shared_dials, &shared_dial->entry);
        free(shared_dial);
    }
}

void exchange_stop_connecting(struct exchange *exchange)
{
    task_cancel(&exchange->reconnect);
    if (exchange->dial)
        dial_cancel(exchange->dial);
    exchange->dial = NULL;
    holding_set_sockets(&exchange->holding, 0);
    leave_shared_dial(exchange, 0);
    give_slot_back(exchange);
}

static void on_dialled(void *context, const struct dialled *result)
{
    struct exchange *exchange = context;
    struct stream *stream = result->stream;
    bool h2 = stream && stream_tls(stream) && tls_speaks_h2(stream_tls(stream));
    struct pool_key key = key_for(exchange, &result->endpoint);
    exchange->dial = NULL;
    exchange->endpoint = result->endpoint;
    if (stream)
        stream_charge_to(stream, &exchange->sandbox->account);
    /* A node that was frozen between judging a request and writing it may have missed a revocation. */
    const struct state *state = exchange->gateway->state;
    if (stream && state->lease_until != NEVER && !caller_is_keygate(exchange->caller))
        stream_write_only_until(stream, &state->lease_until);
    leave_shared_dial(exchange, h2       ? 1
                                : stream ? DIALS_AT_ONCE
                                         : UINT_MAX); /* after a failure, all may fail soon */

    struct upstream *upstream =
        stream ? (h2 ? upstream_h2_adopt : upstream_h1_adopt)(exchange->gateway, stream, &key) : NULL;
    if (upstream)
        exchange_send(exchange, upstream);
    else
        exchange_stop(exchange, stream ? OUT_OF_MEMORY : result->failure,
                      result->failure.code == REFUSAL_UPSTREAM_TIMEOUT ? END_TIMEOUT : END_UPSTREAM_FAILED);
}

/* Without memory for a shared dial, each exchange simply dials. */
static void dial(struct exchange *exchange, bool shares)
{
    struct gateway *gateway = exchange->gateway;
    struct pool_key key = key_for(exchange, &exchange->route.items[0]);
    bool may_follow = shares && exchange->request->origin.tls;
    struct table_entry *entry = may_follow ? table_find(&gateway->shared_dials, pool_key_slice(&key)) : NULL;
    struct shared_dial *shared_dial = entry ? CONTAINER_OF(entry, struct shared_dial, entry) : NULL;
    if (shared_dial && shared_dial->dials >= shared_dial->limit) {
        list_append(&shared_dial->followers, &exchange->reconnect.link);
        return;
    }
    if (account_is_out_of_sockets(&exchange->sandbox->account)) {
        list_append(&gateway->starved, &exchange->reconnect.link);
        return;
    }
    if (!take_slot(exchange))
        return;
    if (!shared_dial && may_follow && (shared_dial = calloc(1, sizeof *shared_dial))) {
        shared_dial->key = key;
        shared_dial->limit = exchange->dial_limit ? exchange->dial_limit : 1;
        table_add(&gateway->shared_dials, &shared_dial->entry, pool_key_slice(&shared_dial->key));
    }
    if (shared_dial)
        shared_dial->dials++;
    exchange->shared_dial = shared_dial;
    exchange->dial = dial_start(&(struct dial_order){
        .loop = gateway->loop,
        .share = exchange_share(exchange),
        .resolver = gateway->resolver,
        .policy = gateway->state->policy,
        .tls = gateway->state->tls,
        .parent_login = gateway->state->parent_login,
        .origin = &exchange->request->origin,
        .route = &exchange->route,
        .is_local = exchange_run_port(exchange) != 0,
        .offers_h2 = shares,
        .done = on_dialled,
        .context = exchange,
    });
    if (exchange->dial)
        exchange_fits(exchange);
    else
        exchange_stop(exchange, OUT_OF_MEMORY, END_UPSTREAM_FAILED);
}

/* True if the exchange was sent, or now waits. */
static bool use_pool(struct exchange *exchange, const struct endpoint *endpoint)
{
    struct pool_key key = key_for(exchange, endpoint);
    for (struct pooled *pooled; (pooled = pool_find(&exchange->gateway->pool, &key));) {
        struct origin_link *link = CONTAINER_OF(pooled, struct origin_link, pooled);
        if (link->multiplexes && !link->ready) {
            list_append(&link->waiting, &exchange->reconnect.link);
            return true;
        }
        if (!link->multiplexes && exchange->retries > 0 && !exchange->unprocessed)
            return false; /* it may be as stale as the one that just failed */
        if (!link->multiplexes && !take_slot(exchange))
            return true;
        struct upstream *upstream = link->take(link, !exchange_is_repeatable(exchange));
        if (upstream) {
            exchange->endpoint = *endpoint;
            exchange_send(exchange, upstream);
            return true;
        }
    }
    return false;
}

static void look_again(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, reconnect);
    share_enter(exchange->gateway->loop, exchange_share(exchange));
    /* An upgrade or a tunnel keeps its connection for itself, and needs HTTP/1.1 or none. */
    bool shares = !exchange->request->wants_websocket && !exchange->request->is_tunnel;
    for (size_t i = 0; shares && i < exchange->route.count; i++) {
        if (use_pool(exchange, &exchange->route.items[i]))
            return;
    }
    dial(exchange, shares);
}

void exchange_connect(struct exchange *exchange)
{
    exchange->step = STEP_DIALLING;
    exchange->progressed = clock_steady();
    exchange->reconnect.run = look_again;
    look_again(&exchange->reconnect);
}
