#include "keys.h"

#include "certificate.h"
#include "exchange_internal.h"
#include "gateway/filter/chunk_signing.h"

#include "keygate/keys/capture.h"
#include "keygate/os/clock.h"

enum { ROUNDS_MAX = 3 };

/* NULL unless this use's key comes from a fetcher. */
static struct fetcher *fetcher_of(const struct exchange *exchange, size_t use)
{
    struct stored_secret *secret =
        state_secret_for(exchange->gateway->state, exchange->sandbox, exchange->plan.swap.credentials[use]);
    return secret && secret->fetcher.is_used ? &secret->fetcher : NULL;
}

enum step step_gather_keys(struct exchange *exchange)
{
    while (exchange->plan.swap.is_fetched && exchange->keys.awaited < exchange->plan.swap.count) {
        struct fetcher *fetcher = fetcher_of(exchange, exchange->keys.awaited++);
        if (fetcher && !fetcher_is_fresh(fetcher, clock_wall())) {
            struct stored_secret *secret = CONTAINER_OF(fetcher, struct stored_secret, fetcher);
            return await_task(exchange, control_task_to_fetch(exchange->sandbox, secret), STEP_AWAIT_KEY);
        }
    }
    return STEP_CONNECT;
}

enum step after_fetching(struct exchange *exchange, struct control_task *done)
{
    return done->refusal.code ? exchange_stop(exchange, done->refusal, END_UPSTREAM_FAILED)
                              : STEP_GATHER_KEYS;
}

static bool has_keys(const struct exchange *exchange, millis now)
{
    for (size_t i = 0; exchange->plan.swap.is_fetched && i < exchange->plan.swap.count; i++) {
        const struct fetcher *fetcher = fetcher_of(exchange, i);
        if (fetcher && !fetcher_can_send(fetcher, now))
            return false;
    }
    return certificate_fits_connection(exchange, now);
}

bool keys_have_lapsed(struct exchange *exchange, millis now)
{
    return !has_keys(exchange, now) && !judge_credentials(exchange, now, NULL).code;
}

enum step keys_gather_again(struct exchange *exchange)
{
    if (++exchange->keys.rounds == ROUNDS_MAX)
        return exchange_stop(exchange, UNAVAILABLE, END_UPSTREAM_FAILED);
    connection_drop(exchange, false);
    sending_start_over(exchange);
    exchange->keys.awaited = 0;
    /* The wait is never skipped, since whoever gave it that connection may not have finished. */
    struct stored_secret *first =
        state_secret_for(exchange->gateway->state, exchange->sandbox, exchange->plan.swap.credentials[0]);
    return await_task(exchange, control_task_to_fetch(exchange->sandbox, first), STEP_AWAIT_KEY);
}

static const struct secret *key_of(const struct exchange *exchange, size_t use,
                                   const struct stored_secret *secret, millis now)
{
    if (exchange->plan.swap.captured[use]) {
        const struct captured *captured =
            captured_by_id(&exchange->sandbox->captured, exchange->plan.swap.captured[use]);
        return captured ? captured->token : NULL;
    }
    const struct fetcher *fetcher = &secret->fetcher;
    if (fetcher->is_used)
        return fetcher_can_send(fetcher, now) ? fetcher->parts.items[PART_SENT] : NULL;
    return secret->record.is_material ? NULL : secret->record.key;
}

static struct refusal sign(struct exchange *exchange, const struct key_parts *parts, millis now,
                           struct swapped *swapped)
{
    struct aws_keys keys = { parts->items[PART_SENT], parts->items[PART_SIGNING],
                             parts->items[PART_SESSION] };
    struct chunk_signer *signer = NULL;
    if (!keys.secret)
        return POLICY_CHANGED;
    bool is_signed = sigv4_sign_again(&keys, exchange->request, buffer_slice(body_for_sending(exchange)), now,
                                      swapped, &signer);
    secret_free(exchange->keys.signature);
    exchange->keys.signature = is_signed ? sigv4_signature_of(&swapped->request) : NULL;
    if (!exchange->keys.signature) {
        chunk_signer_free(signer);
        return OUT_OF_MEMORY;
    }
    return signer ? chunk_signing_start(exchange, signer) : NO_REFUSAL;
}

/* keygate wrote the request with its keys in it already. */
static void note_own_keys(struct request *request)
{
    const struct field *authorization = fields_find(request->fields, SLICE("authorization"));
    request->keyed_text = authorization ? authorization->value : SLICE("");
    request->body_is_keyed = request->length != 0;
}

/* Gives the key of each credential of the plan, if the exchange may still use them, and notes the use. */
static struct refusal take_keys(struct exchange *exchange, millis now, struct stored_secret *secrets[],
                                const struct secret *keys[])
{
    struct refusal refusal = judge_credentials(exchange, now, secrets);
    if (refusal.code)
        return refusal;
    for (size_t i = 0; i < exchange->plan.swap.count; i++) {
        bool is_certificate = exchange->plan.swap.credentials[i] == swap_certificate(&exchange->plan.swap);
        keys[i] = is_certificate ? NULL : key_of(exchange, i, secrets[i], now);
        if (!keys[i] && !is_certificate)
            return exchange->plan.swap.captured[i] ? REFUSE(CREDENTIAL_REVOKED, "its token has ended")
                                                   : UNAVAILABLE;
        /* A later message leaves the handshake's version, so that cutting that one still cuts the socket. */
        if (!exchange->sending.is_head_sent)
            exchange->keys.uses[i] = (struct key_use){ .version = secrets[i]->record.version + 1,
                                                       .secret = secrets[i],
                                                       .serial = secrets[i]->fetcher.serial,
                                                       .term = fetcher_term_of(&secrets[i]->fetcher) };
        atomic_store_explicit(&secrets[i]->last_use, now, memory_order_relaxed);
    }
    return NO_REFUSAL;
}

struct refusal keys_put_in_message(struct exchange *exchange, millis now, const struct swap *swap,
                                   struct buffer *message)
{
    struct stored_secret *secrets[SWAP_USES_MAX] = { 0 };
    const struct secret *planned[SWAP_USES_MAX], *keys[SWAP_USES_MAX];
    struct refusal refusal = take_keys(exchange, now, secrets, planned);
    if (refusal.code)
        return refusal;
    for (size_t i = 0; i < swap->count; i++) {
        size_t use = swap_find_use(&exchange->plan.swap, swap->credentials[i], swap->captured[i]);
        if (use == exchange->plan.swap.count || !planned[use])
            return POLICY_CHANGED;
        keys[i] = planned[use];
    }
    return swap_apply_to_body(swap, keys, message) ? NO_REFUSAL : OUT_OF_MEMORY;
}

struct refusal keys_put(struct exchange *exchange, millis now, struct swapped *swapped)
{
    struct stored_secret *secrets[SWAP_USES_MAX] = { 0 };
    const struct secret *keys[SWAP_USES_MAX];
    swapped->text = (struct buffer){ 0 };
    struct refusal refusal = take_keys(exchange, now, secrets, keys);
    if (refusal.code)
        return refusal;
    /* The rule may have changed since the plan was made, and its certificate must not be left out. */
    bool wants_certificate = credentials_find_certificate(verdict_credentials(&exchange->verdict)) != NULL;
    if (wants_certificate != exchange->plan.swap.presents_certificate ||
        !certificate_fits_connection(exchange, now))
        return POLICY_CHANGED;
    if (secrets[0] && exchange->plan.swap.signs)
        return sign(exchange, &secrets[0]->fetcher.parts, now, swapped);
    if (!swap_apply(&exchange->plan.swap, keys, exchange->request, body_for_sending(exchange), swapped))
        return OUT_OF_MEMORY;
    if (caller_calls_provider(exchange->caller))
        note_own_keys(&swapped->request);
    return NO_REFUSAL;
}

bool exchange_awaits_token(const struct exchange *exchange)
{
    return filter_find(exchange, FILTER_CAPTURE) || caller_calls_provider(exchange->caller);
}

void keys_add_signed_needles(const struct exchange *exchange, struct needles *needles)
{
    const struct fetcher *fetcher = fetcher_of(exchange, 0);
    needles_add(needles, exchange->plan.swap.credentials[0], exchange->keys.signature);
    if (fetcher && fetcher->parts.items[PART_SESSION])
        needles_add_hex_dump(needles, exchange->plan.swap.credentials[0], fetcher->parts.items[PART_SESSION]);
}

void keys_doubt(const struct exchange *exchange)
{
    for (size_t i = 0; exchange->plan.swap.is_fetched && i < exchange->plan.swap.count; i++) {
        struct fetcher *fetcher = fetcher_of(exchange, i);
        if (fetcher)
            fetcher_doubt(fetcher, exchange->keys.uses[i].serial);
    }
}

void keys_free(struct exchange *exchange)
{
    secret_free(exchange->keys.signature);
}
