#include "request_scan.h"

#include "gateway/exchange/exchange_internal.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/method_field.h"
#include "keygate/os/clock.h"
#include "keygate/scrub/finder.h"

/* The most that one step searches; and of a compressed body, the most that it takes and gives. */
enum { STEP_BYTES = 64 * 1024, PACKED_STEP_BYTES = 16 * 1024, DECODED_STEP_BYTES = 32 * 1024 };

#define HOLDS_KEY REFUSE(SECRET_IN_REQUEST, "it holds a key that keygate stores")

/* The body in one form: as it is sent, or decompressed. */
struct text_scan {
    struct finder finder;
    struct method_field method_field;
};

struct request_scan {
    struct filter filter;
    bool is_head_scanned, has_body_started;

    /* The rest is unused until there is some body. */
    struct text_scan sent; /* an origin may ignore Content-Encoding */
    struct text_scan decoded;
    struct decoder *decoder; /* NULL if the body is not compressed, and once it has proved malformed */
    bool is_draining;        /* the decoder may have more to give without more input */

    struct buffer piece; /* of a body that streams, while the rest of its scan waits */
    size_t position;     /* in that piece, or in the held body */
    bool has_ended;

    /* Once a key is found in a held body that may go on with it masked, this searches in place of `sent`. */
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
    return scan->piece.size + text_scan_memory(&scan->sent) + text_scan_memory(&scan->decoded) +
           decoder_memory(scan->decoder) + scrubber_memory(scan->masker);
}

static void text_scan_free(struct text_scan *text)
{
    finder_free(&text->finder);
    method_field_free(&text->method_field);
}

static void free_filter(struct filter *filter)
{
    struct request_scan *scan = of(filter);
    text_scan_free(&scan->sent);
    text_scan_free(&scan->decoded);
    decoder_free(scan->decoder);
    scrubber_free(scan->masker);
    buffer_free(&scan->piece);
}

static enum coding coding_of_body(const struct request *request)
{
    enum coding coding = coding_of(request->fields, SLICE("content-encoding"));
    return coding == CODING_UNREADABLE ? CODING_IDENTITY : coding;
}

static bool start_on_body(struct request_scan *scan)
{
    const struct request *request = scan->filter.exchange->request;
    enum coding coding = coding_of_body(request);
    scan->piece.sensitive = true;
    scan->has_body_started = true;
    scan->sent.method_field = method_field_start(request);
    if (coding == CODING_IDENTITY)
        return true;
    scan->decoded.method_field = method_field_start(request);
    scan->decoder = decoder_new(coding);
    return scan->decoder != NULL;
}

bool request_scan_masks_keys(const struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    const struct field *type = fields_find(exchange->request->fields, SLICE("content-type"));
    bool is_service_read = verdict->rule && verdict->rule->service && verdict->effect == EFFECT_READ;
    if (!is_service_read || exchange->request->length == 0)
        return false;
    bool is_json =
        type && slice_has_nocase(type->value, SLICE("json")) && !fields_say_grpc(exchange->request->fields);
    return is_json && coding_of_body(exchange->request) == CODING_IDENTITY;
}

static struct refusal refusal_for(const struct exchange *exchange, const struct hits *hits)
{
    if (hits->count == 0)
        return NO_REFUSAL;
    if (!hits->credential[0])
        return OUT_OF_MEMORY;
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
        return refusal_for(pass->exchange, &scrub.hits);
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
    struct refusal refusal = refusal_for(pass->exchange, &hits);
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

static void scan_text(struct pass *pass, struct text_scan *text, struct slice bytes, bool is_last)
{
    if (pass->refusal.code)
        return;
    pass->refusal =
        pass->scan->masker ? mask_keys(pass, bytes, is_last) : find_keys(pass, &text->finder, bytes, is_last);
    if (!pass->refusal.code)
        pass->refusal = method_field_pass(&text->method_field, bytes, is_last, pass->exchange->request);
}

/* Gives how much of `rest` it has taken. */
static size_t scan_decoded(struct pass *pass, struct slice rest)
{
    struct request_scan *scan = pass->scan;
    char decoded[DECODED_STEP_BYTES];
    size_t offered = rest.len, produced = 0;
    bool is_sound = decoder_step(scan->decoder, &rest, decoded, sizeof decoded, &produced);
    scan_text(pass, &scan->decoded, (struct slice){ decoded, produced }, false);
    explicit_bzero(decoded, produced);
    scan->is_draining = is_sound && produced == sizeof decoded;
    if (!is_sound || (produced == 0 && offered > 0 && rest.len == offered)) {
        decoder_free(scan->decoder);
        scan->decoder = NULL;
        /* The origin may decode what keygate does not, such as zstd with a large window. */
        if (!pass->refusal.code && method_field_may_be_in(pass->exchange->request))
            pass->refusal = METHOD_FIELD_UNREADABLE;
    }
    return offered - rest.len;
}

static void scan_end(struct pass *pass)
{
    struct request_scan *scan = pass->scan;
    scan->has_ended = true;
    scan_text(pass, &scan->sent, SLICE(""), true);
    if (coding_of_body(pass->exchange->request) != CODING_IDENTITY)
        scan_text(pass, &scan->decoded, SLICE(""), true);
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
    for (bool is_first = true; !pass->refusal.code && (scan->position < bytes.len || scan->is_draining);
         is_first = false) {
        if (!is_first && !share_has_time(exchange->gateway->loop, exchange_share(exchange)))
            return false;
        struct slice step = slice_head(slice_from(bytes, scan->position), STEP_BYTES);
        if (scan->decoder)
            step.len = scan_decoded(pass, slice_head(step, PACKED_STEP_BYTES));
        scan->position += step.len;
        scan_text(pass, &scan->sent, step, false);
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
        pass->refusal = refusal_for(pass->exchange, &hits);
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
    if (scan->is_head_scanned && (body.len == 0 || scan->has_ended))
        return STEP_WAIT;

    struct pass pass = begin_pass(scan);
    pass.masks = exchange->body.is_received && request_scan_masks_keys(exchange);
    if (!scan->is_head_scanned) {
        scan_fields(&pass, (struct fields){ &(struct field){ request->authority, request->target }, 1 });
        scan_fields(&pass, request->fields);
    }
    scan->is_head_scanned = true;
    bool is_done = body.len == 0 || scan_bytes(&pass, body);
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
    scan_fields(&pass, trailers);
    bool is_done = scan_bytes(&pass, bytes);
    if (!pass.refusal.code && !had_override && request->method_override.len > 0)
        pass.refusal = judge_late_override(pass.exchange, clock_wall());
    return end_pass(&pass, is_done);
}

/* The frames that a client sends on a WebSocket are masked. */
static bool can_read_stream(const struct exchange *exchange)
{
    return !exchange->request->wants_websocket;
}

static enum step request_body(struct filter *filter, struct slice bytes)
{
    struct request_scan *scan = of(filter);
    struct exchange *exchange = filter->exchange;
    enum step next = STEP_WAIT;
    scan->position = 0;
    /* One read can hold thousands of pieces, and a few bytes can decode to a whole step. */
    if (scan->decoder && !share_has_time(exchange->gateway->loop, exchange_share(exchange)))
        filter_pause(filter, FOR_REQUEST);
    else if (can_read_stream(exchange))
        next = scan_streamed(scan, bytes, (struct fields){ 0 });

    if (next != STEP_WAIT)
        return next;
    if (!filters_are_paused(exchange, FOR_REQUEST))
        return filter_pass_request_body(filter, bytes);
    buffer_add(&scan->piece, bytes);
    return scan->piece.failed ? exchange_refuse(exchange, OUT_OF_MEMORY) : STEP_WAIT;
}

static enum step resume(struct filter *filter)
{
    struct buffer *piece = &of(filter)->piece;
    enum step next = scan_streamed(of(filter), buffer_slice(piece), (struct fields){ 0 });
    if (next != STEP_WAIT || filters_are_paused(filter->exchange, FOR_REQUEST))
        return next;
    next = filter_pass_request_body(filter, buffer_slice(piece));
    buffer_free(piece);
    return next;
}

static enum step request_end(struct filter *filter, struct fields trailers)
{
    enum step next =
        can_read_stream(filter->exchange) ? scan_streamed(of(filter), SLICE(""), trailers) : STEP_WAIT;
    INVARIANT(
        !filters_are_paused(filter->exchange, FOR_REQUEST)); /* every piece was finished before this came */
    return next == STEP_WAIT ? filter_pass_request_end(filter, trailers) : next;
}

DEFINE_FILTER(REQUEST_SCAN) = {
    .size = sizeof(struct request_scan),
    .applies = applies,
    .check_request = check_request,
    .request_body = request_body,
    .request_end = request_end,
    .resume = resume,
    .memory = memory,
    .free = free_filter,
};
