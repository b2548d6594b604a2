/* Holds a tunnel's first bytes back until they show that they are not TLS for some other host. */
#include "gateway/exchange/exchange_internal.h"

#include "keygate/http/client_hello.h"

struct tunnel_hello {
    struct filter filter;
    struct buffer first_bytes;
};

static struct tunnel_hello *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct tunnel_hello, filter);
}

static bool applies(const struct exchange *exchange)
{
    return exchange->request->is_tunnel;
}

static enum step request_body(struct filter *filter, struct slice bytes)
{
    struct exchange *exchange = filter->exchange;
    struct buffer *first_bytes = &of(filter)->first_bytes;
    buffer_add(first_bytes, bytes);
    if (first_bytes->failed)
        return exchange_refuse(exchange, OUT_OF_MEMORY);

    enum hello hello = client_hello_check(buffer_slice(first_bytes), &exchange->request->origin.host);
    if (hello == HELLO_DISAGREES)
        return exchange_refuse(exchange, REFUSE(HOST_MISMATCH, "TLS named another host than CONNECT did"));
    if (hello == HELLO_MALFORMED)
        return exchange_refuse(exchange, REFUSE(BAD_REQUEST, "the TLS hello is malformed or too large"));
    if (hello != HELLO_PASSES)
        return STEP_WAIT;

    filter->is_idle = true;
    enum step next = filter_pass_request_body(filter, buffer_slice(first_bytes));
    buffer_free(first_bytes);
    return next;
}

static size_t memory(const struct filter *filter)
{
    return of(filter)->first_bytes.size;
}

static void free_filter(struct filter *filter)
{
    buffer_free(&of(filter)->first_bytes);
}

DEFINE_FILTER(TUNNEL_HELLO) = {
    .size = sizeof(struct tunnel_hello),
    .applies = applies,
    .request_body = request_body,
    .memory = memory,
    .free = free_filter,
};
