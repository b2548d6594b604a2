/*
 * An exchange takes a pooled connection, waits for a dial that is under way, or dials itself.
 *
 * Until a dial ends, nobody knows whether the origin multiplexes, so a burst of requests waits behind the
 * first. If it does not, they dial a few at a time, or their handshakes would time each other out. And since
 * one HTTP/2 client connection can ask for a hundred HTTP/1.1 ones, each of those takes one of the sandbox's
 * max_connections slots. Whoever waits is woken to look again.
 */
#include "connection.h"

#include "certificate.h"
#include "exchange_internal.h"
#include "gateway/origin/upstream.h"

#include "keygate/os/clock.h"

#include <stdlib.h>

enum { STARVED_SEARCHED = 64, DIALS_AT_ONCE = 32, RETRIES_MAX = 3 };

/* The dials under way to one origin. */
struct shared_dial {
    unsigned dials, limit;
    struct table_entry entry;
    struct pool_key key;
    struct list followers;
};

static struct exchange *waiter_of(struct link *link)
{
    return CONTAINER_OF(link, struct exchange, connection.look_again.link);
}

static struct pool_key key_for(const struct exchange *exchange, const struct endpoint *endpoint)
{
    struct pool_key key = { 0 };
    pool_key_set(&key, exchange->sandbox->record.id, exchange->connection.certificate_id,
                 &exchange->request->origin, endpoint);
    const char *credential = swap_certificate(&exchange->plan.swap);
    if (credential)
        memcpy(key.credential, credential, sizeof key.credential);
    return key;
}

static bool take_slot(struct exchange *exchange)
{
    struct sandbox *sandbox = exchange->sandbox;
    if (exchange->connection.holds_slot)
        return true;
    exchange->connection.holds_slot =
        load_take_origin_slot(&sandbox->load, sandbox_connection_limit(exchange->gateway->state, sandbox));
    if (!exchange->connection.holds_slot)
        list_append(&exchange->gateway->starved, &exchange->connection.look_again.link);
    return exchange->connection.holds_slot;
}

/* Those that this misses, on another worker or far down the list, are woken by the next tick. */
static void give_slot_back(struct exchange *exchange)
{
    if (!exchange->connection.holds_slot)
        return;
    exchange->connection.holds_slot = false;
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
    struct shared_dial *shared_dial = exchange->connection.shared_dial;
    if (!shared_dial)
        return;
    exchange->connection.shared_dial = NULL;
    size_t woken = --shared_dial->dials == 0 || (limit != 0 && limit != shared_dial->limit)
                       ? shared_dial->followers.count
                       : 1;
    shared_dial->limit = limit ? limit : shared_dial->limit;
    for (; woken > 0 && shared_dial->followers.first; woken--) {
        waiter_of(shared_dial->followers.first)->connection.dial_limit = shared_dial->limit;
        list_append(&exchange->gateway->loop->tasks[STAGE_WORK], shared_dial->followers.first);
    }
    if (shared_dial->dials == 0) {
        table_remove(&exchange->gateway->shared_dials, &shared_dial->entry);
        free(shared_dial);
    }
}

void connection_stop_dialling(struct exchange *exchange)
{
    task_cancel(&exchange->connection.look_again);
    if (exchange->connection.dial)
        dial_cancel(exchange->connection.dial);
    exchange->connection.dial = NULL;
    memory_count_sockets(exchange);
    leave_shared_dial(exchange, 0);
    give_slot_back(exchange);
}

void connection_detach(struct exchange *exchange)
{
    exchange->connection.upstream->exchange = NULL;
    exchange->connection.upstream = NULL;
}

void connection_drop(struct exchange *exchange, bool discards_key)
{
    struct upstream *upstream = exchange->connection.upstream;
    connection_stop_dialling(exchange);
    if (!upstream)
        return;
    connection_detach(exchange);
    upstream->ops->cancel(upstream, discards_key);
}

static enum step attach(struct exchange *exchange, struct upstream *upstream)
{
    exchange->connection.upstream = upstream;
    exchange->connection.was_unprocessed = false;
    upstream->exchange = exchange;
    return STEP_SEND;
}

static enum step adopt(struct exchange *exchange, struct stream *stream)
{
    bool h2 = stream_tls(stream) && tls_speaks_h2(stream_tls(stream));
    struct pool_key key = key_for(exchange, &exchange->connection.endpoint);
    const struct state *state = exchange->gateway->state;
    stream_charge_to(stream, &exchange->sandbox->account);
    /* A node that was frozen between judging a request and writing it may have missed a revocation. */
    if (state->lease_until != NEVER && !caller_is_keygate(exchange->caller))
        stream_write_only_until(stream, &state->lease_until);
    leave_shared_dial(exchange, h2 ? 1 : DIALS_AT_ONCE);

    struct upstream *upstream = (h2 ? upstream_h2_adopt : upstream_h1_adopt)(exchange->gateway, stream, &key);
    return upstream ? attach(exchange, upstream)
                    : exchange_stop(exchange, OUT_OF_MEMORY, END_UPSTREAM_FAILED);
}

static enum step fail_to_dial(struct exchange *exchange, struct refusal failure)
{
    leave_shared_dial(exchange, UINT_MAX); /* the others may all fail soon, and need not do so in turn */
    return exchange_stop(exchange, failure,
                         failure.code == REFUSAL_UPSTREAM_TIMEOUT ? END_TIMEOUT : END_UPSTREAM_FAILED);
}

static void on_dialled(void *context, const struct dialled *result)
{
    struct exchange *exchange = context;
    exchange->connection.dial = NULL;
    exchange->connection.endpoint = result->endpoint;
    exchange_go(exchange,
                result->stream ? adopt(exchange, result->stream) : fail_to_dial(exchange, result->failure));
}

/* Without memory for a shared dial, each exchange simply dials. */
static enum step dial(struct exchange *exchange, bool shares, const struct client_certificate *certificate)
{
    struct gateway *gateway = exchange->gateway;
    struct pool_key key = key_for(exchange, &exchange->destination.route.items[0]);
    bool may_follow = shares && exchange->request->origin.tls;
    struct table_entry *entry = may_follow ? table_find(&gateway->shared_dials, pool_key_slice(&key)) : NULL;
    struct shared_dial *shared_dial = entry ? CONTAINER_OF(entry, struct shared_dial, entry) : NULL;
    if (shared_dial && shared_dial->dials >= shared_dial->limit) {
        list_append(&shared_dial->followers, &exchange->connection.look_again.link);
        return STEP_WAIT;
    }
    if (account_is_out_of_sockets(&exchange->sandbox->account)) {
        list_append(&gateway->starved, &exchange->connection.look_again.link);
        return STEP_WAIT;
    }
    if (!take_slot(exchange))
        return STEP_WAIT;
    if (!shared_dial && may_follow && (shared_dial = calloc(1, sizeof *shared_dial))) {
        shared_dial->key = key;
        shared_dial->limit = exchange->connection.dial_limit ? exchange->connection.dial_limit : 1;
        table_add(&gateway->shared_dials, &shared_dial->entry, pool_key_slice(&shared_dial->key));
    }
    if (shared_dial)
        shared_dial->dials++;
    exchange->connection.shared_dial = shared_dial;
    exchange->connection.dial = dial_start(&(struct dial_order){
        .loop = gateway->loop,
        .share = exchange_share(exchange),
        .resolver = gateway->resolver,
        .policy = gateway->state->policy,
        .tls = gateway->state->tls,
        .parent_login = gateway->state->parent_login,
        .certificate = certificate,
        .roots = exchange->caller->own_request ? exchange->caller->own_request->roots : SLICE(""),
        .origin = &exchange->request->origin,
        .route = &exchange->destination.route,
        .is_local = judge_run_port(exchange) != 0,
        .offers_h2 = shares,
        .done = on_dialled,
        .context = exchange,
    });
    return exchange->connection.dial ? STEP_WAIT
                                     : exchange_stop(exchange, OUT_OF_MEMORY, END_UPSTREAM_FAILED);
}

/* False if the pool has nothing for that address. Otherwise `*next` says whether it has been taken, or is
 * awaited. */
static bool use_pool(struct exchange *exchange, const struct endpoint *endpoint, enum step *next)
{
    struct connection *connection = &exchange->connection;
    struct pool_key key = key_for(exchange, endpoint);
    *next = STEP_WAIT;
    for (struct pooled *pooled; (pooled = pool_find(&exchange->gateway->pool, &key));) {
        struct origin_link *link = CONTAINER_OF(pooled, struct origin_link, pooled);
        if (link->multiplexes && !link->ready) {
            list_append(&link->waiting, &connection->look_again.link);
            return true;
        }
        if (!link->multiplexes && connection->failures > 0 && !connection->was_unprocessed)
            return false; /* it may be as stale as the one that just failed */
        if (!link->multiplexes && !take_slot(exchange))
            return true;
        struct upstream *upstream = link->take(link, !sending_is_repeatable(exchange));
        if (upstream) {
            connection->endpoint = *endpoint;
            *next = attach(exchange, upstream);
            return true;
        }
    }
    return false;
}

static void look_again(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, connection.look_again);
    exchange_go(exchange, step_connect(exchange));
}

enum step step_connect(struct exchange *exchange)
{
    const struct route *route = &exchange->destination.route;
    /* An upgrade or a tunnel keeps its connection for itself, and needs HTTP/1.1 or none. */
    bool shares = !exchange->request->wants_websocket && !exchange->request->is_tunnel;
    enum step next;
    exchange->connection.look_again.run = look_again;
    share_enter(exchange->gateway->loop, exchange_share(exchange));

    /* A dial presents the certificate before the request is sent, so the right to it is checked here too. */
    const struct client_certificate *certificate = NULL;
    if (exchange->plan.swap.presents_certificate) {
        millis now = clock_wall();
        struct refusal refusal = judge_credentials(exchange, now, NULL);
        if (refusal.code)
            return exchange_refuse(exchange, refusal);
        certificate = certificate_for(exchange, now);
        if (!certificate)
            return keys_gather_again(exchange);
    }
    exchange->connection.certificate_id = certificate ? certificate->id : 0;

    for (size_t i = 0; shares && i < route->count; i++) {
        if (use_pool(exchange, &route->items[i], &next))
            return next;
    }
    return dial(exchange, shares, certificate);
}

/* An origin may close an idle connection just as it is reused (RFC 9112, section 9.3.1; RFC 9113,
 * section 8.7). */
static bool may_try_again(const struct exchange *exchange, enum failure failure)
{
    const struct connection *connection = &exchange->connection;
    if (exchange->plan.is_stale)
        return false;
    if (failure == FAILURE_UNPROCESSED)
        return exchange->request->length == 0 && connection->failures < RETRIES_MAX;
    bool was_stale = failure == FAILURE_SILENT && connection->upstream->reused;
    return was_stale && connection->failures == 0 && sending_is_repeatable(exchange);
}

void exchange_upstream_failed(struct exchange *exchange, struct refusal refusal, enum failure failure)
{
    bool tries_again = may_try_again(exchange, failure);
    connection_detach(exchange);
    exchange->connection.failures++;
    exchange->connection.was_unprocessed = failure == FAILURE_UNPROCESSED;
    if (failure == FAILURE_UNPROCESSED)
        refusal = REFUSE(UPSTREAM_UNREACHABLE, "the origin turned the request away unprocessed");
    exchange_go(exchange, tries_again ? STEP_CONNECT : exchange_stop(exchange, refusal, END_UPSTREAM_FAILED));
}
