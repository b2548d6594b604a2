#include "request_scan.h"

#include "gateway/exchange/exchange_internal.h"
#include "secret_search.h"

#include "keygate/base/siphash.h"
#include "keygate/inspect/method_field.h"
#include "keygate/os/clock.h"
#include "keygate/scrub/finder.h"

/* Compressed bytes need not decode to anything, so the wait for the end of a secret needs a limit of its own.
 */
enum { WITHHELD_MAX = 1024 * 1024 };
enum {
    TINY_PIECE = 256
}; /* takes no less time than a larger one, since what came before is searched with it */

#define HOLDS_KEY REFUSE(SECRET_IN_REQUEST, "it holds a key that keygate stores")
#define NEVER_SETTLES \
    REFUSE(UNINSPECTABLE_BODY, "its compressed body goes on too long to be searched for secrets")

/* The body in one of its forms. */
struct text_scan {
    struct finder finder;
    struct method_field method_field;
};

struct request_scan {
    struct filter filter;
    bool is_head_scanned, has_body_started;

    struct secret_search secrets;

    /* The rest is unused until there is some body. */
    struct body_forms forms;
    struct text_scan texts[BODY_FORMS];

    struct buffer piece; /* of a body that streams: what is withheld, or waits for the rest of its scan */
    size_t position;     /* in that piece, in the held body, or in a WebSocket's message */
    bool has_ended;
    bool awaits_body; /* the held part ends in what may be the start of a secret */

    /* Once a key is found in a held body that may go on with it masked, this searches in place of its finder.
     */
    struct scrubber *masker;
    size_t masked; /* how much of the held body has been written back, or needed no mask */
};

static struct request_scan *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct request_scan, filter);
}

static size_t text_scan_memory(const struct text_scan *text)
{
    return text->finder.tail.size + method_field_memory(&text->method_field);
}

static size_t memory(const struct filter *filter)
{
    const struct request_scan *scan = of(filter);
    size_t bytes = scan->piece.size + body_forms_memory(&scan->forms) + scrubber_memory(scan->masker) +
                   secret_search_memory(&scan->secrets);
    for (size_t i = 0; i < BODY_FORMS; i++)
        bytes += text_scan_memory(&scan->texts[i]);
    return bytes;
}

static void text_scan_free(struct text_scan *text)
{
    finder_free(&text->finder);
    method_field_free(&text->method_field);
}

static void free_filter(struct filter *filter)
{
    struct request_scan *scan = of(filter);
    for (size_t i = 0; i < BODY_FORMS; i++)
        text_scan_free(&scan->texts[i]);
    body_forms_free(&scan->forms);
    secret_search_free(&scan->secrets);
    scrubber_free(scan->masker);
    buffer_free(&scan->piece);
}

static bool start_on_body(struct request_scan *scan)
{
    const struct request *request = scan->filter.exchange->request;
    scan->piece.sensitive = true;
    scan->has_body_started = true;
    scan->forms = body_forms_start(request);
    scan->texts[BODY_SENT].method_field = method_field_start(request);
    if (scan->forms.has[BODY_DECODED])
        scan->texts[BODY_DECODED].method_field = method_field_start(request);
    return !scan->forms.failed;
}

/*
 * Whether a stored key in the body is masked, and not refused, if the body is held whole. That is for calls
 * to a model, which is sent its whole conversation on every turn.
 */
static bool masks_keys(const struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    bool is_service_read = verdict->rule && verdict->rule->service && verdict->effect == EFFECT_READ;
    if (!is_service_read || exchange->request->length == 0)
        return false;
    const struct field *type = fields_find(exchange->request->fields, SLICE("content-type"));
    bool is_json =
        type && slice_has_nocase(type->value, SLICE("json")) && !fields_say_grpc(exchange->request->fields);
    return is_json && body_forms_is_plain(exchange->request);
}

bool request_scan_prefers_held(const struct exchange *exchange)
{
    return masks_keys(exchange) || secret_search_prefers_held(exchange);
}

bool request_scan_awaits_body(const struct exchange *exchange)
{
    const struct request_scan *scan = filter_find(exchange, FILTER_REQUEST_SCAN);
    return scan && scan->awaits_body && scan->position == exchange->body.held.len;
}

bool request_scan_needs_person(const struct exchange *exchange)
{
    const struct request_scan *scan = filter_find(exchange, FILTER_REQUEST_SCAN);
    return scan && scan->secrets.needs_person;
}

const struct found_secret *request_scan_secret(const struct exchange *exchange)
{
    const struct request_scan *scan = filter_find(exchange, FILTER_REQUEST_SCAN);
    return scan && scan->secrets.found.kind[0] ? &scan->secrets.found : NULL;
}

static bool is_new_to_sandbox(const struct exchange *exchange, const char *credential)
{
    const struct stored_secret *secret =
        state_secret_for(exchange->gateway->state, exchange->sandbox, credential);
    uint64_t name = siphash(&(struct siphash_key){ 0 }, slice_of(credential));
    return !secret ||
           sandbox_secrets_note(&exchange->sandbox->secrets, (uint32_t)(name + secret->record.version));
}

/* A key that `will_be_masked` comes again on every turn, and raises an alarm only on the first. */
static struct refusal refusal_for(const struct exchange *exchange, const struct hits *hits,
                                  bool will_be_masked)
{
    if (hits->count == 0)
        return NO_REFUSAL;
    if (!hits->credential[0])
        return OUT_OF_MEMORY;
    if (!will_be_masked || is_new_to_sandbox(exchange, hits->credential))
        log_key_found(exchange, ALARM_SECRET_IN_REQUEST, hits->credential);
    return HOLDS_KEY;
}

/* What one call works with. */
struct pass {
    struct request_scan *scan;
    struct exchange *exchange;
    struct needles *needles;
    bool masks;
    struct refusal refusal;
};

/* The masker's output lags behind its input, so it can go where the input was. */
static struct refusal mask_keys(struct pass *pass, struct slice bytes, bool is_last)
{
    struct request_scan *scan = pass->scan;
    struct buffer *out = &pass->exchange->gateway->scrubbed;
    struct scrub scrub = { .needles = pass->needles };
    buffer_truncate(out, 0);
    if (scrubber_pass(scan->masker, &scrub, bytes, out) != SCRUB_DONE)
        return OUT_OF_MEMORY;
    if (is_last && scrubber_end(scan->masker, &scrub, out) != SCRUB_DONE)
        return OUT_OF_MEMORY;
    if (scrub.hits.count > 0 && (!pass->masks || !scrub.hits.credential[0]))
        return refusal_for(pass->exchange, &scrub.hits, false);
    body_overwrite(pass->exchange, scan->masked, buffer_slice(out));
    scan->masked += out->len;
    return NO_REFUSAL;
}

static struct refusal find_keys(struct pass *pass, struct finder *finder, struct slice bytes, bool is_last)
{
    struct request_scan *scan = pass->scan;
    struct hits hits = { 0 };
    size_t tail_len = finder->tail.len;
    if (!finder_pass(finder, pass->needles, bytes, is_last, &hits))
        return OUT_OF_MEMORY;
    struct refusal refusal = refusal_for(pass->exchange, &hits, pass->masks);
    if (refusal.code != REFUSAL_SECRET_IN_REQUEST || !pass->masks)
        return refusal;

    /* The bytes are those of the held body before `position`, and the key may start in the tail before them.
     */
    if (scrubber_new(&(struct response){ .status = 200 }, &scan->masker).code)
        return OUT_OF_MEMORY;
    scan->masked = scan->position - bytes.len - tail_len;
    struct slice held = slice_head(buffer_slice(&pass->exchange->body.held), scan->position);
    return mask_keys(pass, slice_from(held, scan->masked), is_last);
}

static void scan_text(struct pass *pass, enum body_form form, struct slice bytes, bool is_last)
{
    struct request_scan *scan = pass->scan;
    struct text_scan *text = &scan->texts[form];
    if (pass->refusal.code || !scan->forms.has[form])
        return;
    pass->refusal =
        scan->masker ? mask_keys(pass, bytes, is_last) : find_keys(pass, &text->finder, bytes, is_last);
    if (!pass->refusal.code)
        pass->refusal = secret_search_body(&scan->secrets, form, bytes, is_last);
    if (!pass->refusal.code && form != BODY_PUSHED)
        pass->refusal = method_field_pass(&text->method_field, bytes, is_last, pass->exchange->request);
}

/* Scans the start of `rest` in every form, and moves `position` past what it has taken. */
static void scan_step(struct pass *pass, struct slice rest)
{
    struct request_scan *scan = pass->scan;
    struct body_step step;
    bool had_decoder = scan->forms.decoder != NULL;
    body_forms_step(&scan->forms, rest, &step);
    scan->position += step.texts[BODY_SENT].len;
    if (scan->forms.failed)
        pass->refusal = OUT_OF_MEMORY;
    for (size_t form = BODY_FORMS; form-- > 0;)
        scan_text(pass, (enum body_form)form, step.texts[form], false);
    body_step_wipe(&step);
    /* The origin may decode what keygate does not, such as zstd with a large window. */
    if (had_decoder && !scan->forms.decoder && !pass->refusal.code &&
        method_field_may_be_in(pass->exchange->request))
        pass->refusal = METHOD_FIELD_UNREADABLE;
}

static void scan_end(struct pass *pass)
{
    pass->scan->has_ended = true;
    for (size_t form = BODY_FORMS; form-- > 0;)
        scan_text(pass, (enum body_form)form, SLICE(""), true);
}

/* How many of the `count` bytes that were last scanned could hold the start of a secret, and so must wait. */
static size_t count_withheld(const struct request_scan *scan, size_t count)
{
    return scan->has_ended ? 0 : secret_search_withheld(&scan->secrets, &scan->forms, count);
}

/* With a stated length, the origin does not wait to be told that the body has ended. */
static bool has_whole_body_come(const struct exchange *exchange)
{
    return exchange->body.is_received || (int64_t)exchange->body.bytes_received == exchange->request->length;
}

/* Goes on from `position`. False if the sandbox's time has run out first. */
static bool scan_bytes(struct pass *pass, struct slice bytes)
{
    struct exchange *exchange = pass->exchange;
    struct request_scan *scan = pass->scan;
    if (!scan->has_body_started && !start_on_body(scan))
        pass->refusal = OUT_OF_MEMORY;
    for (bool is_first = true;
         !pass->refusal.code && (scan->position < bytes.len || body_forms_have_more(&scan->forms));
         is_first = false) {
        if (!is_first && !share_has_time(exchange->gateway->loop, exchange_share(exchange)))
            return false;
        scan_step(pass, slice_from(bytes, scan->position));
    }
    if (!pass->refusal.code && has_whole_body_come(exchange) && !scan->has_ended)
        scan_end(pass);
    return true;
}

static void scan_fields(struct pass *pass, struct fields fields)
{
    struct hits hits = { 0 };
    for (size_t i = 0; i < fields.count && !pass->refusal.code; i++) {
        needles_find(pass->needles, fields.items[i].name, &hits);
        needles_find(pass->needles, fields.items[i].value, &hits);
    }
    if (!pass->refusal.code)
        pass->refusal = refusal_for(pass->exchange, &hits, false);
}

static struct pass begin_pass(struct request_scan *scan)
{
    struct exchange *exchange = scan->filter.exchange;
    struct pass pass = { .scan = scan, .exchange = exchange };
    if (!gateway_stored_needles(exchange->gateway, exchange->sandbox, &pass.needles))
        pass = (struct pass){ .scan = scan, .exchange = exchange, .refusal = OUT_OF_MEMORY };
    return pass;
}

/* Stops the exchange if the pass has refused it. Otherwise it pauses, unless the pass `is_done`. */
static enum step end_pass(struct pass *pass, bool is_done)
{
    needles_release(pass->needles);
    if (pass->refusal.code) {
        if (!pass->exchange->log.has_request_line)
            plan_drop(pass->exchange); /* so that the line names no credential as used */
        return exchange_refuse(pass->exchange, pass->refusal);
    }
    if (!is_done)
        filter_pause(&pass->scan->filter, FOR_REQUEST);
    return STEP_WAIT;
}

static bool applies(const struct exchange *exchange)
{
    return !exchange->request->is_tunnel && !caller_is_keygate(exchange->caller);
}

static enum step check_request(struct filter *filter)
{
    struct request_scan *scan = of(filter);
    struct exchange *exchange = filter->exchange;
    const struct request *request = exchange->request;
    struct slice body = buffer_slice(&exchange->body.held);
    bool had_override = request->method_override.len > 0;
    /* Its address or a reload has brought it under a stricter rule. */
    if (scan->is_head_scanned && secret_search_is_outdated(&scan->secrets)) {
        free_filter(filter);
        *scan = (struct request_scan){ .filter = *filter };
    }
    if (scan->is_head_scanned && (body.len == 0 || scan->has_ended))
        return STEP_WAIT;

    struct pass pass = begin_pass(scan);
    bool needed_person = scan->secrets.needs_person;
    pass.masks = exchange->body.is_received && masks_keys(exchange);
    if (!scan->is_head_scanned) {
        secret_search_start(&scan->secrets, exchange);
        scan_fields(&pass, (struct fields){ &(struct field){ request->authority, request->target }, 1 });
        scan_fields(&pass, request->fields);
        if (!pass.refusal.code)
            pass.refusal = secret_search_head(&scan->secrets);
    }
    scan->is_head_scanned = true;
    bool is_done = body.len == 0 || scan_bytes(&pass, body);
    scan->awaits_body = is_done && body.len > 0 && count_withheld(scan, body.len) > 0;
    if (!pass.refusal.code && scan->has_ended)
        secret_search_mask_held(&scan->secrets);
    /* The pause has it decided again. */
    if (scan->awaits_body || scan->secrets.needs_person != needed_person)
        is_done = false;
    /* Under another method it is another request, and the pause has it decided again. */
    if (!pass.refusal.code && !had_override && request->method_override.len > 0) {
        plan_drop(exchange);
        read_ahead_forget(exchange);
        is_done = false;
    }
    return end_pass(&pass, is_done);
}

static enum step scan_streamed(struct request_scan *scan, struct slice bytes, struct fields trailers)
{
    const struct request *request = scan->filter.exchange->request;
    bool had_override = request->method_override.len > 0;
    struct pass pass = begin_pass(scan);
    secret_search_stream(&scan->secrets);
    scan_fields(&pass, trailers);
    if (!pass.refusal.code)
        pass.refusal = secret_search_trailers(&scan->secrets, trailers);
    bool is_done = scan_bytes(&pass, bytes);
    if (!pass.refusal.code && !had_override && request->method_override.len > 0)
        pass.refusal = judge_late_override(pass.exchange, clock_wall());
    return end_pass(&pass, is_done);
}

/* The frames that a client sends on a WebSocket are masked, so its messages are read instead. */
static bool can_read_stream(const struct exchange *exchange)
{
    return !exchange->request->wants_websocket;
}

/* Passes on what has been scanned, but for what must wait. `bytes` are those of `piece`, unless that is
 * empty. */
static enum step release(struct request_scan *scan, struct slice bytes)
{
    struct exchange *exchange = scan->filter.exchange;
    size_t ready =
        filters_are_paused(exchange, FOR_REQUEST) ? 0 : bytes.len - count_withheld(scan, bytes.len);
    enum step next =
        ready > 0 ? filter_pass_request_body(&scan->filter, slice_head(bytes, ready)) : STEP_WAIT;
    if (next != STEP_WAIT)
        return next;
    scan->position -= ready;
    if (ready == bytes.len)
        buffer_free(&scan->piece);
    else if (scan->piece.len > 0)
        buffer_consume(&scan->piece, ready);
    else
        buffer_add(&scan->piece, slice_from(bytes, ready));
    if (scan->piece.len > WITHHELD_MAX)
        return exchange_refuse(exchange, NEVER_SETTLES);
    return scan->piece.failed ? exchange_refuse(exchange, OUT_OF_MEMORY) : STEP_WAIT;
}

static enum step request_body(struct filter *filter, struct slice bytes)
{
    struct request_scan *scan = of(filter);
    struct exchange *exchange = filter->exchange;
    if (!can_read_stream(exchange))
        return filter_pass_request_body(filter, bytes);
    scan->position = scan->piece.len;
    if (scan->piece.len > 0) {
        buffer_add(&scan->piece, bytes);
        bytes = buffer_slice(&scan->piece);
    }
    if (scan->piece.failed)
        return exchange_refuse(exchange, OUT_OF_MEMORY);

    enum step next = STEP_WAIT;
    /* One read can hold thousands of pieces, and a few bytes can unpack to a whole step. */
    bool is_costly = scan->forms.decoder || scan->forms.pack || scan->piece.len > 0 || bytes.len < TINY_PIECE;
    if (is_costly && !share_has_time(exchange->gateway->loop, exchange_share(exchange)))
        filter_pause(filter, FOR_REQUEST);
    else
        next = scan_streamed(scan, bytes, (struct fields){ 0 });
    return next == STEP_WAIT ? release(scan, bytes) : next;
}

static enum step resume(struct filter *filter)
{
    struct slice piece = buffer_slice(&of(filter)->piece);
    enum step next = scan_streamed(of(filter), piece, (struct fields){ 0 });
    return next == STEP_WAIT ? release(of(filter), piece) : next;
}

static enum step request_end(struct filter *filter, struct fields trailers)
{
    struct request_scan *scan = of(filter);
    struct slice withheld = buffer_slice(&scan->piece);
    if (!can_read_stream(filter->exchange))
        return filter_pass_request_end(filter, trailers);
    scan->position = withheld.len;
    enum step next = scan_streamed(scan, withheld, trailers);
    /* Every piece was finished before this came. */
    INVARIANT(!filters_are_paused(filter->exchange, FOR_REQUEST));
    if (next == STEP_WAIT)
        next = release(scan, withheld);
    return next == STEP_WAIT ? filter_pass_request_end(filter, trailers) : next;
}

/* Looks for stored keys that end between `start` and `position`. They are masked in a call to a model. */
static struct refusal find_keys_in_message(struct pass *pass, struct buffer *message, size_t start)
{
    start -= size_min(start, needles_reach(pass->needles));
    struct slice text = slice_from(slice_head(buffer_slice(message), pass->scan->position), start);
    struct hits hits = { 0 };
    needles_find(pass->needles, text, &hits);
    struct refusal refusal = refusal_for(pass->exchange, &hits, pass->exchange->verdict.is_model_call);
    if (refusal.code != REFUSAL_SECRET_IN_REQUEST || !pass->exchange->verdict.is_model_call)
        return refusal;
    struct buffer copy = { .sensitive = true };
    buffer_add(&copy, text);
    if (!copy.failed)
        needles_mask(pass->needles, buffer_slice(&copy), message->data + message->start + start, &hits);
    refusal = copy.failed ? OUT_OF_MEMORY : NO_REFUSAL;
    buffer_free(&copy);
    return refusal;
}

static enum step request_message(struct filter *filter, struct buffer *message)
{
    struct request_scan *scan = of(filter);
    struct exchange *exchange = filter->exchange;
    struct pass pass = begin_pass(scan);
    while (!pass.refusal.code && scan->position < message->len) {
        size_t start = scan->position;
        scan->position = size_min(start + BODY_STEP_BYTES, message->len);
        pass.refusal = find_keys_in_message(&pass, message, start);
        if (!pass.refusal.code)
            pass.refusal = secret_search_message(&scan->secrets, message, start, scan->position);
        if (!share_has_time(exchange->gateway->loop, exchange_share(exchange)))
            break;
    }
    if (scan->position == message->len)
        scan->position = 0;
    else if (!pass.refusal.code)
        filter_keep_message(filter, false);
    return end_pass(&pass, true);
}

DEFINE_FILTER(REQUEST_SCAN) = {
    .size = sizeof(struct request_scan),
    .applies = applies,
    .check_request = check_request,
    .request_body = request_body,
    .request_end = request_end,
    .request_message = request_message,
    .resume = resume,
    .memory = memory,
    .free = free_filter,
};
