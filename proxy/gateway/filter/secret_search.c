#include "secret_search.h"

#include "gateway/exchange/exchange_internal.h"

static enum secret_action action_of(const struct exchange *exchange)
{
    return secret_action_for(judge_profile(exchange), &exchange->verdict);
}

static const struct policy *policy_of(const struct secret_search *search)
{
    return search->exchange->gateway->state->policy;
}

/* A gRPC stream may never end. */
bool secret_search_prefers_held(const struct exchange *exchange)
{
    enum secret_action stated = exchange->verdict.secrets;
    return (stated == SECRETS_MASK || stated == SECRETS_ASK) && !fields_say_grpc(exchange->request->fields);
}

/* Another sandbox has its own alarms, and another policy its own shapes. */
static uint64_t first_chain(const struct secret_search *search)
{
    uint64_t sandbox, policy;
    memcpy(&sandbox, search->exchange->sandbox->identity.code, sizeof sandbox);
    memcpy(&policy, policy_of(search)->digest, sizeof policy);
    return sandbox * 31 + policy;
}

void secret_search_start(struct secret_search *search, struct exchange *exchange)
{
    *search = (struct secret_search){ .exchange = exchange,
                                      .action = action_of(exchange),
                                      .is_held_whole = exchange->body.is_received,
                                      .masks.cap = SIZE_MAX };
    search->chain = first_chain(search);
}

bool secret_search_is_outdated(const struct secret_search *search)
{
    return search->action < SECRETS_DENY && action_of(search->exchange) > search->action;
}

void secret_search_stream(struct secret_search *search)
{
    search->action = action_of(search->exchange);
    search->is_held_whole = false;
}

/* What cannot be masked or put before a person is refused. */
static bool lets_pass(struct secret_search *search, const struct shape_find *find)
{
    switch (search->action) {
    case SECRETS_MASK:
        if (search->can_mask)
            buffer_add(&search->masks, (struct slice){ (const char *)find, sizeof *find });
        return search->can_mask;
    case SECRETS_ASK:
        search->needs_person |= search->is_held_whole;
        return search->is_held_whole;
    default:
        return search->action != SECRETS_DENY;
    }
}

/* Every refusal has an alarm. A request that goes on has one only for a secret that is new to its sandbox. */
static void take_find(void *context, const struct shape_find *find, enum secret_place place)
{
    struct secret_search *search = context;
    if (search->refusal.code)
        return;
    struct found_secret found = found_secret_of(find->shape, place);
    bool is_new = sandbox_secrets_note(&search->exchange->sandbox->secrets, find->fingerprint);
    if (!lets_pass(search, find))
        search->refusal = secret_refusal(place);
    if (search->refusal.code || !search->found.kind[0])
        search->found = found;
    if (search->refusal.code || (is_new && !search->has_raised_alarm)) {
        search->has_raised_alarm = true;
        log_secret_found(search->exchange, &found);
    }
}

static void take_find_in_text(void *context, const struct shape_find *find)
{
    take_find(context, find, ((struct secret_search *)context)->place);
}

static struct refusal outcome(const struct secret_search *search, bool had_memory)
{
    return search->refusal.code || (had_memory && !search->masks.failed) ? search->refusal : OUT_OF_MEMORY;
}

struct refusal secret_search_head(struct secret_search *search)
{
    struct secret_listener listener = { take_find, search };
    if (search->action == SECRETS_ALLOW)
        return NO_REFUSAL;
    return outcome(search, secrets_find_in_head(policy_of(search), search->exchange->request,
                                                &search->exchange->verdict, listener));
}

struct refusal secret_search_trailers(struct secret_search *search, struct fields trailers)
{
    struct secret_listener listener = { take_find, search };
    if (search->action == SECRETS_ALLOW)
        return NO_REFUSAL;
    search->can_mask = false;
    return outcome(search, secrets_find_in_trailers(policy_of(search), trailers, listener));
}

/* `is_whole` says that all of the text is at hand, so that its pieces are cut where they were the last time.
 */
static bool search_text(struct secret_search *search, struct shape_stream *stream, struct slice bytes,
                        bool is_whole, bool is_last)
{
    const struct shapes *shapes = &policy_of(search)->shapes;
    struct shape_listener listener = { take_find_in_text, search };
    if (search->action == SECRETS_ALLOW)
        return true;
    if (!is_whole || search->action != SECRETS_LOG || !search->exchange->verdict.is_model_call)
        return shape_stream_pass(stream, shapes, bytes, is_last, listener);
    return searched_blocks_pass(&search->exchange->gateway->searched_blocks, &search->chain, stream, shapes,
                                bytes, listener) &&
           shape_stream_pass(stream, shapes, SLICE(""), is_last, listener);
}

struct refusal secret_search_body(struct secret_search *search, enum body_form form, struct slice bytes,
                                  bool is_last)
{
    bool is_sent = form == BODY_SENT;
    search->place = form == BODY_PUSHED ? SECRET_IN_PUSH : SECRET_IN_BODY;
    search->can_mask = search->action == SECRETS_MASK && is_sent && search->is_held_whole &&
                       body_forms_is_plain(search->exchange->request);
    return outcome(search,
                   search_text(search, &search->streams[form], bytes, search->is_held_whole, is_last));
}

static bool take_mask(struct secret_search *search, struct shape_find *find)
{
    if (search->masks.len < sizeof *find)
        return false;
    memcpy(find, buffer_slice(&search->masks).ptr, sizeof *find);
    buffer_consume(&search->masks, sizeof *find);
    return true;
}

struct refusal secret_search_message(struct secret_search *search, struct buffer *message, size_t start,
                                     size_t end)
{
    struct shape_stream *stream = &search->streams[BODY_SENT];
    if (start == 0) {
        secret_search_stream(search);
        search->chain = first_chain(search);
        search->place = SECRET_IN_MESSAGE;
        search->can_mask = true;
        search->has_raised_alarm = false;
    }
    struct slice bytes = slice_from(slice_head(buffer_slice(message), end), start);
    struct refusal refusal = outcome(search, search_text(search, stream, bytes, true, end == message->len));
    if (end < message->len)
        return refusal;
    for (struct shape_find find; take_mask(search, &find);)
        shape_find_mask(&find, message->data + message->start + find.start);
    shape_stream_free(stream);
    return refusal;
}

void secret_search_mask_held(struct secret_search *search)
{
    for (struct shape_find find; take_mask(search, &find);)
        body_mask_secret(search->exchange, &find);
}

/* Which compressed bytes stand for which text is not known, so all of them wait. */
size_t secret_search_withheld(const struct secret_search *search, const struct body_forms *forms,
                              size_t count)
{
    if (search->action < SECRETS_MASK)
        return 0;
    if (search->streams[BODY_DECODED].undecided > 0 || search->streams[BODY_PUSHED].undecided > 0)
        return count;
    if (forms->decoder && !decoder_is_settled(forms->decoder))
        return count;
    return size_min(count, search->streams[BODY_SENT].undecided);
}

size_t secret_search_memory(const struct secret_search *search)
{
    size_t bytes = search->masks.size;
    for (size_t i = 0; i < BODY_FORMS; i++)
        bytes += search->streams[i].window.size;
    return bytes;
}

void secret_search_free(struct secret_search *search)
{
    for (size_t i = 0; i < BODY_FORMS; i++)
        shape_stream_free(&search->streams[i]);
    buffer_free(&search->masks);
}
