#include "race.h"

#include "keygate/net/parent.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <stdlib.h>

#define UNFIT_CERTIFICATE "the origin accepts no client certificate with this kind of key"

struct dial {
    struct race race; /* to the origin, or to the parent */
    struct event *deadline;
    struct share *share;
    SSL *ssl; /* until the stream takes it */
    struct dialled result;
    void (*done)(void *context, const struct dialled *result);
    void *context;

    bool has_parent;
    struct lookup parent_lookup;
    uint16_t parent_port;
    struct buffer login_line;
    struct origin origin;
    struct route targets; /* what the parent is asked for, in turn */
    size_t asked;
};

void route_from_pin(const struct pin *pin, const struct origin *origin, struct route *route)
{
    for (route->count = 0; route->count < pin->addresses.count; route->count++) {
        struct endpoint pinned = pin->addresses.items[route->count];
        route->items[route->count] = (struct endpoint){ pinned.ip, pinned.port ? pinned.port : origin->port };
    }
}

void route_to_loopback(uint16_t port, struct route *route)
{
    route_from_addresses(&(struct addresses){ { ip_from_v4("\x7f\0\0\1"), { { [15] = 1 } } }, 2 }, port,
                         route);
}

void route_from_addresses(const struct addresses *addresses, uint16_t port, struct route *route)
{
    for (route->count = 0; route->count < addresses->count; route->count++)
        route->items[route->count] = (struct endpoint){ addresses->items[route->count], port };
}

void dial_cancel(struct dial *dial)
{
    race_cancel(&dial->race);
    lookup_cancel(&dial->parent_lookup);
    if (dial->deadline)
        event_free(dial->deadline);
    if (dial->result.stream)
        stream_close(dial->result.stream);
    SSL_free(dial->ssl);
    buffer_free(&dial->login_line);
    free(dial);
}

static void finish(struct dial *dial, struct refusal failure)
{
    struct dialled result = { failure.code ? NULL : dial->result.stream, dial->result.endpoint, failure };
    void (*done)(void *, const struct dialled *) = dial->done;
    void *context = dial->context;
    if (result.stream) {
        stream_observe(result.stream, NULL, NULL);
        dial->result.stream = NULL;
    }
    dial_cancel(dial);
    done(context, &result);
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    finish(context, REFUSE(UPSTREAM_TIMEOUT, "connecting to the origin took too long"));
}

static bool has_ended(const struct stream *stream)
{
    return stream_input_state(stream) != INPUT_OPEN || stream_output_failed(stream);
}

/* For an origin that asked for a certificate, and then ended TLS. */
static const char *certificate_failure(const SSL *ssl)
{
    return tls_offers_certificate(ssl) ? "the origin refused the client certificate"
                                       : "the origin wants a client certificate, and the rule names none";
}

static void on_handshake(void *context)
{
    struct dial *dial = context;
    struct stream *stream = dial->result.stream;
    if (has_ended(stream)) {
        const char *cause = tls_verify_failure(stream_tls(stream));
        if (!cause && tls_was_asked_for_certificate(stream_tls(stream)))
            cause = certificate_failure(stream_tls(stream));
        finish(dial, REFUSE(UPSTREAM_TLS, cause ? cause : "the TLS handshake with the origin failed"));
    } else if (!stream_is_handshaking(stream)) {
        finish(dial, tls_withheld_certificate(stream_tls(stream)) ? REFUSE(UPSTREAM_TLS, UNFIT_CERTIFICATE)
                                                                  : NO_REFUSAL);
    }
}

struct refusal dial_late_tls_failure(const struct stream *stream, bool is_first_request)
{
    const SSL *ssl = stream_tls(stream);
    bool may_want_certificate = is_first_request && tls_was_asked_for_certificate(ssl);
    bool sent_alert = stream_tls_failure(stream) && (SSL_get_shutdown(ssl) & SSL_RECEIVED_SHUTDOWN);
    if (may_want_certificate && sent_alert)
        return REFUSE(UPSTREAM_TLS, certificate_failure(ssl));
    if (stream_tls_failure(stream))
        return REFUSE(UPSTREAM_TLS, "TLS with the origin failed before it answered");
    /* Some origins ask for a certificate that they do not need, so with no alert the cause is not certain. */
    if (may_want_certificate && stream_input_state(stream) != INPUT_OPEN)
        return REFUSE(
            UPSTREAM_PROTOCOL,
            tls_offers_certificate(ssl)
                ? "the origin was given the client certificate, and closed the connection without answering"
                : "the origin asked for a client certificate, got none, and closed the "
                  "connection without answering");
    return NO_REFUSAL;
}

static void on_reached(struct dial *dial)
{
    if (!dial->ssl) {
        finish(dial, NO_REFUSAL);
        return;
    }
    stream_observe(dial->result.stream, on_handshake, dial);
    stream_start_tls(dial->result.stream, dial->ssl);
    dial->ssl = NULL;
}

static void on_parent_reply(void *context)
{
    struct dial *dial = context;
    struct stream *stream = dial->result.stream;
    size_t len;
    bool login_refused = false; /* trying it again could lock the account */
    struct refusal failure = parent_read_reply(stream_input(stream), &len, &login_refused);
    if (!failure.code && len > 0) {
        stream_consume(stream, len);
        on_reached(dial);
    } else if (failure.code || has_ended(stream)) {
        stream_close(stream);
        dial->result.stream = NULL;
        if (login_refused || dial->asked == dial->targets.count || !race_start(&dial->race))
            finish(dial, failure.code ? failure : REFUSE(UPSTREAM_UNREACHABLE, "the parent proxy hung up"));
    }
}

static struct refusal failure_of(const struct dial *dial, int cause)
{
    if (cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == ENOBUFS)
        return REFUSE(OVERLOADED, "it is out of descriptors or memory");
    return REFUSE(UPSTREAM_UNREACHABLE, dial->has_parent        ? "the parent proxy cannot be reached"
                                        : cause == ECONNREFUSED ? "the origin refused the connection"
                                                                : "the origin cannot be reached");
}

static void on_connected(struct race *race, int fd, size_t index, int cause)
{
    struct dial *dial = CONTAINER_OF(race, struct dial, race);
    dial->result.endpoint = dial->has_parent ? dial->targets.items[dial->asked++] : race->route.items[index];
    dial->result.stream = fd >= 0 ? stream_new(race->loop, fd) : NULL;
    if (!dial->result.stream) {
        finish(dial, failure_of(dial, fd >= 0 ? ENOMEM : cause));
        return;
    }
    stream_work_for(dial->result.stream, dial->share);
    if (dial->has_parent) {
        stream_observe(dial->result.stream, on_parent_reply, dial);
        parent_write_request(&dial->origin, &dial->result.endpoint, buffer_slice(&dial->login_line),
                             stream_output(dial->result.stream));
    } else {
        on_reached(dial);
    }
}

static void on_parent_resolved(struct lookup *lookup, const struct addresses *addresses)
{
    struct dial *dial = CONTAINER_OF(lookup, struct dial, parent_lookup);
    route_from_addresses(addresses, dial->parent_port, &dial->race.route);
    if (addresses->count == 0)
        finish(dial, REFUSE(UPSTREAM_UNREACHABLE, "the parent proxy's name does not resolve"));
    else if (!race_start(&dial->race))
        finish(dial, OUT_OF_MEMORY);
}

/* The operator chose the parent, so its address is not judged. */
static bool start_with_parent(struct dial *dial, const struct dial_order *order)
{
    const struct origin *parent = &order->policy->settings.parent.origin;
    const struct pin *pin = policy_pin(order->policy, parent);
    const struct addresses literal = { { parent->host.ip }, 1 };
    const struct addresses *known =
        parent->host.is_ip ? &literal : resolver_cached(order->resolver, parent->host.name);
    dial->parent_port = parent->port;
    dial->origin = *order->origin;
    dial->targets = *order->route;
    if (order->parent_login)
        parent_write_login(order->parent_login, &dial->login_line);
    if (dial->login_line.failed)
        return false;

    if (pin)
        route_from_pin(pin, parent, &dial->race.route);
    else if (known)
        route_from_addresses(known, parent->port, &dial->race.route);
    else
        return resolver_start(order->resolver, parent->host.name, NULL, &dial->parent_lookup);
    return race_start(&dial->race);
}

struct dial *dial_start(const struct dial_order *order)
{
    const struct settings *settings = &order->policy->settings;
    struct dial *dial = malloc(sizeof *dial);
    if (!dial)
        return NULL;
    *dial = (struct dial){
        .race = { .loop = order->loop, .route = *order->route, .done = on_connected },
        .deadline = evtimer_new(order->loop->base, on_deadline, dial),
        .ssl = order->origin->tls ? tls_connect(order->tls, &order->origin->host, order->offers_h2) : NULL,
        .share = order->share,
        .done = order->done,
        .context = order->context,
        .has_parent = settings->parent.origin.port != 0 && !order->is_local,
        .parent_lookup.done = on_parent_resolved,
    };
    struct timeval timeout = { settings->connect_timeout / SECOND,
                               settings->connect_timeout % SECOND * 1000 };
    bool is_tls_ready = dial->ssl
                            ? !order->certificate || tls_offer_certificate(dial->ssl, order->certificate)
                            : !order->origin->tls;
    if (dial->ssl && order->roots.len > 0)
        is_tls_ready &= tls_trust_only(dial->ssl, order->roots);
    if (dial->deadline && is_tls_ready && event_add(dial->deadline, &timeout) == 0 &&
        (dial->has_parent ? start_with_parent(dial, order) : race_start(&dial->race)))
        return dial;
    dial_cancel(dial);
    return NULL;
}
