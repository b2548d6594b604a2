#include "chunk_signing.h"

#include "gateway/exchange/exchange_internal.h"

enum { ROOM_FOR_CHUNKS = 8 * 1024 * 1024 }; /* in a sandbox, however low max_inspect is */

_Static_assert(FILTER_CHUNK_SIGNING == FILTER_COUNT - 1, "what it has signed passes no other filter");

struct chunk_signing {
    struct filter filter;
    struct chunk_signer *signer;
};

static struct chunk_signing *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct chunk_signing, filter);
}

static struct refusal sign(struct chunk_signing *signing, struct slice bytes)
{
    struct exchange *exchange = signing->filter.exchange;
    struct buffer *held = body_for_sending(exchange);
    held->cap = held->len + bytes.len + BUFFER_DEFAULT_CAP;
    struct refusal refusal = chunk_signer_pass(signing->signer, bytes, held);
    if (refusal.code)
        return refusal;
    if (!allowance_keep(exchange, chunk_signer_kept(signing->signer) + held->len, ROOM_FOR_CHUNKS))
        return TOO_MUCH_HELD;
    return exchange->body.is_received ? chunk_signer_end(signing->signer) : NO_REFUSAL;
}

struct refusal chunk_signing_start(struct exchange *exchange, struct chunk_signer *signer)
{
    filter_remove(exchange, FILTER_CHUNK_SIGNING); /* of an earlier try */
    struct chunk_signing *signing = filter_add(exchange, FILTER_CHUNK_SIGNING);
    if (!signing) {
        chunk_signer_free(signer);
        return OUT_OF_MEMORY;
    }
    signing->signer = signer;

    struct buffer *held = body_for_sending(exchange);
    struct buffer received = *held;
    allowance_reduce(exchange, 0);
    *held = (struct buffer){ 0 };
    struct refusal refusal = sign(signing, buffer_slice(&received));
    buffer_free(&received);
    return refusal;
}

static enum step request_body(struct filter *filter, struct slice bytes)
{
    struct refusal refusal = sign(of(filter), bytes);
    if (refusal.code)
        return exchange_refuse(filter->exchange, refusal);
    sending_write_held(filter->exchange);
    return STEP_WAIT;
}

/* The trailers that AWS reads are inside the body. */
static enum step request_end(struct filter *filter, struct fields trailers)
{
    (void)trailers;
    return request_body(filter, SLICE(""));
}

static void free_filter(struct filter *filter)
{
    chunk_signer_free(of(filter)->signer);
}

DEFINE_FILTER(CHUNK_SIGNING) = {
    .size = sizeof(struct chunk_signing),
    .request_body = request_body,
    .request_end = request_end,
    .free = free_filter,
};
