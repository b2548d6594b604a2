/* An exchange's keys: waiting for those that must be fetched or minted, and putting them into the request. */
#include "exchange_internal.h"

#include "keygate/keys/capture.h"
#include "keygate/os/clock.h"

enum {
    ROUNDS_MAX = 3,
    ROOM_FOR_CHUNKS = 8 * 1024 * 1024, /* in a sandbox, however low max_inspect is */
};

/* NULL unless this use's key comes from one. */
static struct fetcher *fetcher_of(const struct exchange *exchange, size_t use)
{
    struct stored_secret *secret =
        state_secret_for(exchange->gateway->state, exchange->sandbox, exchange->swap.credentials[use]);
    return secret && secret->fetcher.is_used ? &secret->fetcher : NULL;
}

static void after_fetch(struct exchange *exchange, struct control_task *control_task)
{
    if (control_task->refusal.code)
        exchange_stop(exchange, control_task->refusal, END_UPSTREAM_FAILED);
    else
        exchange_gather_keys(exchange);
}

void exchange_gather_keys(struct exchange *exchange)
{
    while (exchange->swap.is_fetched && exchange->keys_awaited < exchange->swap.count) {
        struct fetcher *fetcher = fetcher_of(exchange, exchange->keys_awaited++);
        if (fetcher && !fetcher_is_fresh(fetcher, clock_wall())) {
            struct stored_secret *secret = CONTAINER_OF(fetcher, struct stored_secret, fetcher);
            exchange_await(exchange, control_task_to_fetch(exchange->sandbox, secret), STEP_FETCHING,
                           after_fetch);
            return;
        }
    }
    exchange_connect(exchange);
}

static bool has_keys(const struct exchange *exchange, millis now)
{
    for (size_t i = 0; exchange->swap.is_fetched && i < exchange->swap.count; i++) {
        const struct fetcher *fetcher = fetcher_of(exchange, i);
        if (fetcher && !fetcher_can_send(fetcher, now))
            return false;
    }
    return true;
}

bool exchange_lacks_key(struct exchange *exchange, millis now)
{
    if (has_keys(exchange, now) || exchange_check_credentials(exchange, now, NULL).code)
        return false;
    if (++exchange->key_rounds == ROUNDS_MAX) {
        exchange_stop(exchange, UNAVAILABLE, END_UPSTREAM_FAILED);
        return true;
    }
    exchange->upstream->exchange = NULL;
    exchange->upstream->ops->cancel(exchange->upstream, false);
    exchange->upstream = NULL;
    exchange_stop_connecting(exchange);
    exchange->sent = false;
    exchange->keys_awaited = 0;
    /* The wait is never skipped, since whoever gave it that upstream may not have finished. */
    struct stored_secret *first =
        state_secret_for(exchange->gateway->state, exchange->sandbox, exchange->swap.credentials[0]);
    exchange_await(exchange, control_task_to_fetch(exchange->sandbox, first), STEP_FETCHING, after_fetch);
    return true;
}

static const struct secret *key_of(const struct exchange *exchange, size_t use,
                                   const struct stored_secret *secret, millis now)
{
    if (exchange->swap.captured[use]) {
        const struct captured *captured =
            captured_by_id(&exchange->sandbox->captured, exchange->swap.captured[use]);
        return captured ? captured->token : NULL;
    }
    const struct fetcher *fetcher = &secret->fetcher;
    if (fetcher->is_used)
        return fetcher_can_send(fetcher, now) ? fetcher->parts.items[PART_SENT] : NULL;
    return secret->record.is_material ? NULL : secret->record.key;
}

struct refusal exchange_sign_body(struct exchange *exchange, struct slice bytes)
{
    exchange->held.cap = exchange->held.len + bytes.len + BUFFER_DEFAULT_CAP;
    struct refusal refusal = chunk_signer_pass(exchange->signer, bytes, &exchange->held);
    if (!refusal.code &&
        !exchange_may_keep(exchange, chunk_signer_kept(exchange->signer) + exchange->held.len,
                           ROOM_FOR_CHUNKS))
        return TOO_MUCH_HELD;
    return !refusal.code && exchange->request_received ? chunk_signer_end(exchange->signer) : refusal;
}

static struct refusal sign(struct exchange *exchange, const struct key_parts *parts, millis now,
                           struct swapped *swapped)
{
    struct aws_keys keys = { parts->items[PART_SENT], parts->items[PART_SIGNING],
                             parts->items[PART_SESSION] };
    chunk_signer_free(exchange->signer);
    exchange->signer = NULL;
    if (!keys.secret)
        return POLICY_CHANGED;
    if (!sigv4_sign_again(&keys, exchange->request, buffer_slice(&exchange->held), now, swapped,
                          &exchange->signer))
        return OUT_OF_MEMORY;
    secret_free(exchange->signature);
    if (!(exchange->signature = sigv4_signature_of(&swapped->request)))
        return OUT_OF_MEMORY;
    if (!exchange->signer)
        return NO_REFUSAL;
    struct buffer received = exchange->held;
    exchange_uncharge_held(exchange);
    exchange->held = (struct buffer){ 0 };
    struct refusal refusal = exchange_sign_body(exchange, buffer_slice(&received));
    buffer_free(&received);
    return refusal;
}

/* keygate wrote the request with its keys in it already. */
static void note_own_keys(struct request *request)
{
    const struct field *authorization = fields_find(request->fields, SLICE("authorization"));
    request->keyed_text = authorization ? authorization->value : SLICE("");
    request->body_is_keyed = request->length != 0;
}

struct refusal exchange_put_keys(struct exchange *exchange, millis now, struct swapped *swapped)
{
    struct stored_secret *secrets[SWAP_USES_MAX] = { 0 };
    const struct secret *keys[SWAP_USES_MAX];
    swapped->text = (struct buffer){ 0 };
    struct refusal refusal = exchange_check_credentials(exchange, now, secrets);
    if (refusal.code)
        return refusal;
    for (size_t i = 0; i < exchange->swap.count; i++) {
        if (!(keys[i] = key_of(exchange, i, secrets[i], now)))
            return exchange->swap.captured[i] ? REFUSE(CREDENTIAL_REVOKED, "its token has ended")
                                              : UNAVAILABLE;
        exchange->key_versions[i] = secrets[i]->record.version + 1;
        exchange->secrets_used[i] = secrets[i];
        exchange->key_serials[i] = secrets[i]->fetcher.serial;
        exchange->key_terms[i] = fetcher_term_of(&secrets[i]->fetcher);
        atomic_store_explicit(&secrets[i]->last_use, now, memory_order_relaxed);
    }
    inspection_receive(&exchange->inspection, SLICE(""),
                       false); /* the body is about to change, and to leave */
    if (secrets[0] && exchange->swap.signs)
        return sign(exchange, &secrets[0]->fetcher.parts, now, swapped);
    if (!swap_apply(&exchange->swap, keys, exchange->request, &exchange->held, swapped))
        return OUT_OF_MEMORY;
    if (caller_calls_provider(exchange->caller))
        note_own_keys(&swapped->request);
    return NO_REFUSAL;
}

bool exchange_awaits_token(const struct exchange *exchange)
{
    return exchange->capture || caller_calls_provider(exchange->caller);
}

void exchange_add_signed_needles(const struct exchange *exchange, struct needles *needles)
{
    const struct fetcher *fetcher = fetcher_of(exchange, 0);
    needles_add(needles, exchange->swap.credentials[0], exchange->signature);
    if (fetcher && fetcher->parts.items[PART_SESSION])
        needles_add_hex_dump(needles, exchange->swap.credentials[0], fetcher->parts.items[PART_SESSION]);
}

void exchange_doubt_keys(const struct exchange *exchange)
{
    for (size_t i = 0; exchange->swap.is_fetched && i < exchange->swap.count; i++) {
        struct fetcher *fetcher = fetcher_of(exchange, i);
        if (fetcher)
            fetcher_doubt(fetcher, exchange->key_serials[i]);
    }
}
