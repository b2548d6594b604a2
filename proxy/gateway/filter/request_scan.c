/*
 * Reads a request on its way out, for a stored key that the agent has found and for a field that overrides
 * the method. A body that streams is not held back for that: the piece that completes either is never sent.
 */
#include "gateway/exchange/exchange_internal.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/method_field.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

enum { STEP_BYTES = 32 * 1024 };

#define HOLDS_KEY REFUSE(SECRET_IN_REQUEST, "it holds a key that keygate stores")

/* The body in one form: as it is sent, or decompressed. */
struct text_scan {
    struct scrubber *scrubber;
    struct method_field method_field;
};

struct request_scan {
    struct exchange *exchange;
    struct task later;
    struct text_scan sent; /* an origin may ignore Content-Encoding */
    struct text_scan decoded;
    struct decoder *decoder; /* NULL if the body is not compressed, and once it has proved malformed */
    bool is_draining;        /* the decoder may have more to give without more input */

    struct buffer piece; /* of a body that streams, while the rest of its scan waits */
    size_t position;     /* in that piece, or in the held body */
    size_t masked;       /* how much of the held body has been written back */
    bool has_masked_key, has_ended;
};

bool request_scan_is_waiting(const struct request_scan *scan)
{
    return scan && scan->later.link.list;
}

void request_scan_stop(struct request_scan *scan)
{
    if (scan)
        task_cancel(&scan->later);
}

static size_t text_scan_memory(const struct text_scan *text)
{
    return scrubber_memory(text->scrubber) + method_field_memory(&text->method_field);
}

size_t request_scan_memory(const struct request_scan *scan)
{
    if (!scan)
        return 0;
    return sizeof *scan + scan->piece.size + text_scan_memory(&scan->sent) +
           text_scan_memory(&scan->decoded) + decoder_memory(scan->decoder);
}

static void text_scan_free(struct text_scan *text)
{
    scrubber_free(text->scrubber);
    method_field_free(&text->method_field);
}

void request_scan_free(struct request_scan *scan)
{
    if (!scan)
        return;
    text_scan_free(&scan->sent);
    text_scan_free(&scan->decoded);
    decoder_free(scan->decoder);
    buffer_free(&scan->piece);
    free(scan);
}

static enum coding coding_of_body(const struct request *request)
{
    enum coding coding = coding_of(request->fields, SLICE("content-encoding"));
    return coding == CODING_UNREADABLE ? CODING_IDENTITY : coding;
}

static bool text_scan_start(struct text_scan *text, const struct request *request)
{
    text->method_field = method_field_start(request);
    return !scrubber_new(&(struct response){ .status = 200 }, &text->scrubber).code;
}

static bool start_scan(struct exchange *exchange)
{
    enum coding coding = coding_of_body(exchange->request);
    struct request_scan *scan = exchange->scan = calloc(1, sizeof *scan);
    if (!scan)
        return false;
    scan->exchange = exchange;
    scan->piece.sensitive = true;
    if (coding != CODING_IDENTITY &&
        !(text_scan_start(&scan->decoded, exchange->request) && (scan->decoder = decoder_new(coding))))
        return false;
    return text_scan_start(&scan->sent, exchange->request);
}

bool exchange_masks_keys(const struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    const struct field *type = fields_find(exchange->request->fields, SLICE("content-type"));
    return verdict->rule && verdict->rule->service && verdict->effect == EFFECT_READ &&
           exchange->request->length != 0 && type && slice_has_nocase(type->value, SLICE("json")) &&
           !fields_say_grpc(exchange->request->fields) &&
           coding_of_body(exchange->request) == CODING_IDENTITY;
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
    struct exchange *exchange;
    struct needles *needles;
    bool masks;
    struct refusal refusal;
};

/* The scrubber's output lags behind its input, so it can go where the input was. */
static void write_back(struct pass *pass, struct slice masked, const struct hits *hits)
{
    struct exchange *exchange = pass->exchange;
    struct request_scan *scan = exchange->scan;
    if (hits->count > 0 && (!scan->has_masked_key || !hits->credential[0])) {
        scan->has_masked_key = true;
        struct refusal refusal = refusal_for(exchange, hits);
        pass->refusal = refusal.code == REFUSAL_SECRET_IN_REQUEST ? NO_REFUSAL : refusal;
    }
    if (scan->has_masked_key)
        memcpy(exchange->held.data + exchange->held.start + scan->masked, masked.ptr, masked.len);
}

static void scan_text(struct pass *pass, struct text_scan *text, struct slice bytes, bool is_last)
{
    struct exchange *exchange = pass->exchange;
    struct buffer *out = &exchange->gateway->scrubbed;
    struct scrub scrub = { .needles = pass->needles };
    if (pass->refusal.code)
        return;
    buffer_truncate(out, 0);
    enum scrub_result result = is_last ? scrubber_end(text->scrubber, &scrub, out)
                                       : scrubber_pass(text->scrubber, &scrub, bytes, out);
    if (result != SCRUB_DONE)
        pass->refusal = OUT_OF_MEMORY;
    else if (pass->masks)
        write_back(pass, buffer_slice(out), &scrub.hits);
    else
        pass->refusal = refusal_for(exchange, &scrub.hits);
    exchange->scan->masked += out->len;
    if (!pass->refusal.code)
        pass->refusal = method_field_pass(&text->method_field, bytes, is_last, exchange->request);
}

/* Gives how much of `rest` it has taken. */
static size_t scan_decoded(struct pass *pass, struct slice rest)
{
    struct request_scan *scan = pass->exchange->scan;
    char decoded[STEP_BYTES];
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
    struct request_scan *scan = pass->exchange->scan;
    scan->has_ended = true;
    scan_text(pass, &scan->sent, SLICE(""), true);
    if (scan->decoded.scrubber)
        scan_text(pass, &scan->decoded, SLICE(""), true);
}

/* With a stated length, the origin does not wait to be told that the body has ended. */
static bool has_whole_body_come(const struct exchange *exchange)
{
    return exchange->request_received || (int64_t)exchange->bytes_received == exchange->request->length;
}

/* Goes on from `position`. False if the sandbox's time has run out first. */
static bool scan_bytes(struct pass *pass, struct slice bytes)
{
    struct exchange *exchange = pass->exchange;
    if (!exchange->scan && !start_scan(exchange))
        pass->refusal = OUT_OF_MEMORY;
    struct request_scan *scan = exchange->scan;
    for (bool is_first = true; !pass->refusal.code && (scan->position < bytes.len || scan->is_draining);
         is_first = false) {
        if (!is_first && !share_has_time(exchange->gateway->loop, exchange_share(exchange)))
            return false;
        struct slice step = slice_head(slice_from(bytes, scan->position), STEP_BYTES);
        if (scan->decoder)
            step.len = scan_decoded(pass, step);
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

static struct pass begin_pass(struct exchange *exchange)
{
    struct pass pass = { .exchange = exchange };
    if (!gateway_stored_needles(exchange->gateway, exchange->sandbox, &pass.needles))
        pass = (struct pass){ .exchange = exchange, .refusal = OUT_OF_MEMORY };
    return pass;
}

/* False if the exchange has stopped. */
static bool end_pass(struct pass *pass)
{
    needles_release(pass->needles);
    if (!pass->refusal.code)
        return true;
    if (!pass->exchange->recorded)
        exchange_drop_plan(pass->exchange);
    exchange_stop(pass->exchange, pass->refusal, END_CUT);
    return false;
}

static void postpone(struct exchange *exchange, void (*run)(struct task *task))
{
    exchange->progressed = clock_steady();
    exchange->scan->later.run = run;
    share_postpone(exchange->gateway->loop, exchange_share(exchange), &exchange->scan->later);
}

static void decide_again(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct request_scan, later)->exchange;
    exchange_proceed(exchange);
    exchange_fits(exchange);
}

bool exchange_scan_held(struct exchange *exchange)
{
    const struct request *request = exchange->request;
    struct slice body = buffer_slice(&exchange->held);
    bool is_done = true, had_override = request->method_override.len > 0;
    if (request->is_tunnel || (exchange->is_head_scanned && body.len == 0))
        return true;
    struct pass pass = begin_pass(exchange);
    pass.masks = exchange->request_received && exchange_masks_keys(exchange);
    if (!exchange->is_head_scanned) {
        scan_fields(&pass, (struct fields){ &(struct field){ request->authority, request->target }, 1 });
        scan_fields(&pass, request->fields);
    }
    exchange->is_head_scanned = true;
    if (body.len > 0)
        is_done = scan_bytes(&pass, body);
    if (!end_pass(&pass))
        return false;
    if (!had_override && request->method_override.len > 0) {
        exchange_drop_plan(exchange);
        exchange->is_read_ahead = is_done = false;
    }
    if (!is_done) {
        exchange->step = STEP_HOLDING;
        postpone(exchange, decide_again);
    }
    return is_done;
}

/* The request has been logged and charged, so an override may change nothing about it. */
static struct refusal judge_late_override(struct exchange *exchange)
{
    struct verdict verdict = exchange_judge(exchange, &exchange->endpoint, clock_wall());
    if (verdict.refusal.code)
        return verdict.refusal;
    if (verdict.rule != exchange->verdict.rule || verdict.effect != exchange->verdict.effect)
        return REFUSE(UNINSPECTABLE_BODY,
                      "the body overrides the method, and was too large or chunked to be read first");
    exchange->verdict = verdict;
    return exchange_check_credentials(exchange, clock_wall(), NULL);
}

enum progress { PROGRESS_DONE, PROGRESS_WAITS, PROGRESS_STOPPED };

static enum progress scan_streamed(struct exchange *exchange, struct slice bytes, struct fields trailers)
{
    const struct request *request = exchange->request;
    bool had_override = request->method_override.len > 0;
    struct pass pass = begin_pass(exchange);
    scan_fields(&pass, trailers);
    bool is_done = scan_bytes(&pass, bytes);
    if (!pass.refusal.code && !had_override && request->method_override.len > 0)
        pass.refusal = judge_late_override(exchange);
    return !end_pass(&pass) ? PROGRESS_STOPPED : is_done ? PROGRESS_DONE : PROGRESS_WAITS;
}

static void scan_rest_of_piece(struct task *task)
{
    struct request_scan *scan = CONTAINER_OF(task, struct request_scan, later);
    struct exchange *exchange = scan->exchange;
    enum progress progress = scan_streamed(exchange, buffer_slice(&scan->piece), (struct fields){ 0 });
    if (progress == PROGRESS_WAITS)
        postpone(exchange, scan_rest_of_piece);
    if (progress != PROGRESS_DONE)
        return;
    exchange_forward_body(exchange, buffer_slice(&scan->piece));
    buffer_free(&scan->piece);
    if (exchange_fits(exchange))
        exchange_upstream_drained(exchange);
}

/* The frames that a client sends on a WebSocket are masked. */
static bool is_stream_scanned(const struct exchange *exchange)
{
    return !exchange->request->is_tunnel && !exchange->request->wants_websocket &&
           !caller_is_keygate(exchange->caller);
}

bool exchange_scan_piece(struct exchange *exchange, struct slice bytes)
{
    if (!is_stream_scanned(exchange))
        return true;
    if (exchange->scan)
        exchange->scan->position = 0;
    /* One read can hold thousands of pieces, and a few bytes can decode to a whole step. */
    bool must_wait = exchange->scan && exchange->scan->decoder &&
                     !share_has_time(exchange->gateway->loop, exchange_share(exchange));
    enum progress progress =
        must_wait ? PROGRESS_WAITS : scan_streamed(exchange, bytes, (struct fields){ 0 });
    if (progress != PROGRESS_WAITS)
        return progress == PROGRESS_DONE;
    buffer_add(&exchange->scan->piece, bytes);
    if (exchange->scan->piece.failed)
        exchange_stop(exchange, OUT_OF_MEMORY, END_CUT);
    else
        postpone(exchange, scan_rest_of_piece);
    return false;
}

bool exchange_scan_end(struct exchange *exchange, struct fields trailers)
{
    return !is_stream_scanned(exchange) || scan_streamed(exchange, SLICE(""), trailers) == PROGRESS_DONE;
}
