/* The response's way back, through the scrubber if any credential is bound to the host. */
#include "exchange_internal.h"

#include "keygate/base/shortage.h"
#include "keygate/http/coding.h"
#include "keygate/inspect/media.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

enum {
    INTERIM_MAX = 16,
    RETRIES_MAX = 3,
    TOOL_LIST_MAX = 2 * 1024 * 1024,
    SCRUB_BUDGET = 256 * 1024, /* of decompressed bytes, in one piece of work */
};

/* These are the exchange's own, so they are made only for an error. */
static bool make_signed_needles(const struct exchange *exchange, struct needles **needles)
{
    if (!(*needles = needles_new()))
        return false;
    exchange_add_signed_needles(exchange, *needles);
    if (host_add_needles(exchange->gateway->state, exchange->sandbox, &exchange->request->origin.host,
                         needles) &&
        needles_seal(*needles))
        return true;
    needles_release(*needles);
    return false;
}

bool exchange_update_needles(struct exchange *exchange)
{
    struct needles *needles;
    if (exchange->request->is_tunnel || caller_calls_provider(exchange->caller))
        return true;
    if (!(exchange->signature && exchange->is_rejected
              ? make_signed_needles(exchange, &needles)
              : gateway_needles(exchange->gateway, exchange->sandbox, &exchange->request->origin.host,
                                &needles)))
        return false;
    /* If a reload has unbound the host, it may still echo what it was sent. */
    if (needles) {
        needles_release(exchange->needles);
        exchange->needles = needles;
    }
    return true;
}

static void note_hits(struct exchange *exchange, const struct hits *hits)
{
    if (hits->count > 0 && exchange->scrubbed == 0)
        log_key_found(exchange, ALARM_KEY_ECHOED, hits->credential);
    exchange->scrubbed += hits->count;
}

/* The text is the upstream's, so one that holds a key is replaced by a masked copy. */
static void scrub_text(struct exchange *exchange, struct slice *text, struct arena *copies)
{
    struct hits hits = { 0 };
    needles_find(exchange->needles, *text, &hits);
    if (hits.count == 0)
        return;
    char *copy = arena_alloc(copies, text->len);
    hits.count = copy ? 0 : 1;
    if (copy)
        needles_mask(exchange->needles, *text, memcpy(copy, text->ptr, text->len), &hits);
    *text = copy ? (struct slice){ copy, text->len } : SLICE("*");
    note_hits(exchange, &hits);
}

static void scrub_fields(struct exchange *exchange, struct fields fields, struct arena *copies)
{
    for (size_t i = 0; exchange->needles && i < fields.count; i++) {
        scrub_text(exchange, &fields.items[i].name, copies);
        scrub_text(exchange, &fields.items[i].value, copies);
    }
}

/* An origin must not be able to pass its own answer off as keygate's. */
static bool is_ours_to_say(struct slice name)
{
    return slice_equal_nocase(name, SLICE("keygate-code"));
}

static struct refusal start_hiding_tools(struct exchange *exchange, struct response *response)
{
    bool is_event_stream = media_is(response->fields, SLICE("text/event-stream"));
    bool is_result = media_of(response->fields) == MEDIA_JSON && exchange->inspection.mcp.lists_tools;
    if (!exchange_may_list_tools(exchange) || !response->has_body || !(is_event_stream || is_result))
        return NO_REFUSAL;
    if (coding_of(response->fields, SLICE("content-encoding")) != CODING_IDENTITY)
        return REFUSE(UPSTREAM_PROTOCOL, "the origin compressed a list of tools, though asked not to");
    if (!(exchange->tool_filter = malloc(sizeof *exchange->tool_filter)))
        return OUT_OF_MEMORY;
    *exchange->tool_filter = (struct tool_filter){ .keeps = exchange_offers_tool,
                                                   .context = exchange,
                                                   .is_event_stream = is_event_stream,
                                                   .limit = TOOL_LIST_MAX };
    response->length = LENGTH_UNKNOWN;
    return NO_REFUSAL;
}

static struct refusal start_reading_fields(struct exchange *exchange, struct response *response)
{
    struct refusal refusal = NO_REFUSAL;
    if (response->status < 200 && response->status != 101)
        return NO_REFUSAL;
    if (exchange->verdict.masks[0])
        refusal = field_mask_head(&exchange->verdict, response, &exchange->field_mask);
    if (!refusal.code && id_learner_is_needed(&exchange->inspection))
        refusal = id_learner_head(exchange->sandbox, &exchange->inspection, response, &exchange->id_learner);
    return refusal;
}

static struct refusal check_head(struct exchange *exchange, struct response *response)
{
    if (response->status == 101 && !(exchange->request->wants_websocket && response->is_websocket))
        return REFUSE(UPSTREAM_PROTOCOL, "the origin switched protocols unasked");
    if (response->status < 200 && ++exchange->interim_responses > INTERIM_MAX)
        return REFUSE(UPSTREAM_PROTOCOL, "the origin sent too many interim responses");
    struct refusal refusal = start_reading_fields(exchange, response);
    if (!refusal.code)
        refusal = start_hiding_tools(exchange, response);
    return !refusal.code && exchange->needles && response->has_body
               ? scrubber_new(response, &exchange->scrubber)
               : refusal;
}

static void send_head(struct exchange *exchange, struct response *response)
{
    struct refusal refusal = check_head(exchange, response);
    exchange->progressed = clock_steady();
    if (refusal.code) {
        exchange_stop(exchange, refusal, END_UPSTREAM_FAILED);
        return;
    }
    if (response->status == 100)
        return; /* the downstream says that itself, when the body is wanted */
    if (response->status >= 200 || response->status == 101)
        exchange->status = response->status;
    if (response->status == 101 || exchange->request->is_tunnel)
        exchange->request_received = exchange->request_sent = false; /* now bytes flow both ways */

    struct arena copies = { 0 };
    fields_remove(&response->fields, is_ours_to_say);
    scrub_fields(exchange, response->fields, &copies);
    if (exchange->needles)
        scrub_text(exchange, &response->reason, &copies);
    recording_response_head(exchange, response);
    exchange->downstream->ops->send_head(exchange->downstream, response, REFUSAL_NONE);
    arena_free(&copies);
}

void exchange_response_head(struct exchange *exchange, struct response *response)
{
    if (response->status == 401)
        exchange_doubt_keys(exchange);
    exchange->is_rejected = response->status >= 400;
    bool has_needles = !exchange->signature || !exchange->is_rejected || exchange_update_needles(exchange);
    if (!has_needles || !capture_begin(exchange)) /* again, in case of a reload since it was sent */
        exchange_stop(exchange, OUT_OF_MEMORY, END_CUT);
    else if (exchange->capture)
        capture_head(exchange, response);
    else
        send_head(exchange, response);
    exchange_fits(exchange);
}

bool exchange_wants_response_body(struct exchange *exchange)
{
    exchange->response_stalled =
        exchange->scrub_more.link.list || exchange->downstream->ops->is_congested(exchange->downstream);
    return !exchange->response_stalled;
}

static struct refusal filter_tools(struct tool_filter *filter, struct slice bytes, bool last,
                                   struct buffer *kept)
{
    bool ok;
    if (!HAD_MEMORY_FOR(ok = tool_filter_pass(filter, bytes, last, kept)))
        return OUT_OF_MEMORY; /* a tool may have been misjudged */
    return ok ? NO_REFUSAL : REFUSE(UPSTREAM_PROTOCOL, "a list of tools is malformed or too large");
}

/* False if that ended the exchange, as for the next. */
static bool send_body(struct exchange *exchange, struct slice bytes, bool last)
{
    struct buffer kept = { 0 };
    struct refusal refusal = NO_REFUSAL;
    if (exchange->id_learner)
        id_learner_body(exchange->id_learner, bytes);
    if (exchange->field_mask)
        refusal = field_mask_body(exchange->field_mask, &bytes);
    if (!refusal.code && exchange->tool_filter) {
        refusal = filter_tools(exchange->tool_filter, bytes, last, &kept);
        bytes = buffer_slice(&kept);
    }
    exchange->progressed = clock_steady();
    if (refusal.code) {
        exchange_stop(exchange, refusal, END_UPSTREAM_FAILED);
    } else if (bytes.len > 0) {
        exchange->bytes_down += bytes.len;
        recording_response_body(exchange, bytes);
        exchange->downstream->ops->send_body(exchange->downstream, bytes);
    }
    buffer_free(&kept);
    return !refusal.code;
}

static bool scrub_body(struct exchange *exchange, struct slice bytes, bool last)
{
    struct buffer *out = &exchange->gateway->scrubbed;
    struct scrub scrub = { .needles = exchange->needles, .budget = SCRUB_BUDGET };
    buffer_truncate(out, 0);
    enum scrub_result result = last ? scrubber_end(exchange->scrubber, &scrub, out)
                                    : scrubber_pass(exchange->scrubber, &scrub, bytes, out);
    note_hits(exchange, &scrub.hits);
    if (result == SCRUB_UNMASKABLE || result == SCRUB_UNREADABLE) {
        exchange_stop(exchange,
                      result == SCRUB_UNMASKABLE
                          ? REFUSE(KEY_ECHOED, "the origin sent a key in a compressed response")
                          : REFUSE(UPSTREAM_PROTOCOL, "the response cannot be decoded and checked for keys"),
                      END_UPSTREAM_FAILED);
        return false;
    }
    if (!send_body(exchange, buffer_slice(out), last))
        return false;
    if (result == SCRUB_BUSY)
        share_postpone(exchange->gateway->loop, exchange_share(exchange), &exchange->scrub_more);
    return true;
}

static void scrub_more(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, scrub_more);
    if (scrub_body(exchange, SLICE(""), false) && exchange_fits(exchange))
        exchange_downstream_drained(exchange);
}

void exchange_response_body(struct exchange *exchange, struct slice bytes)
{
    exchange->scrub_more.run = scrub_more;
    if (exchange->capture)
        capture_body(exchange, bytes);
    else if (exchange->scrubber)
        scrub_body(exchange, bytes, false);
    else
        send_body(exchange, bytes, false);
    exchange_fits(exchange);
}

void exchange_downstream_drained(struct exchange *exchange)
{
    if (exchange->mock_rest.len > 0)
        exchange_send_mock_rest(exchange);
    else if (exchange->upstream && exchange->response_stalled && exchange_wants_response_body(exchange))
        exchange->upstream->ops->resume(exchange->upstream);
}

void exchange_response_half_closed(struct exchange *exchange)
{
    exchange->downstream->ops->half_close(exchange->downstream);
}

static void let_go_of_upstream(struct exchange *exchange)
{
    exchange->upstream->exchange = NULL;
    exchange->upstream = NULL;
}

static void send_end(struct exchange *exchange, struct fields trailers)
{
    if (!(exchange->scrubber ? scrub_body : send_body)(exchange, SLICE(""), true))
        return;
    struct arena copies = { 0 };
    field_mask_end(exchange->field_mask, &trailers);
    scrub_fields(exchange, trailers, &copies);
    exchange_leave_origin(exchange);
    exchange->step = STEP_DELIVERING;
    exchange->response_ended = true;
    exchange->downstream->ops->send_end(exchange->downstream, trailers);
    arena_free(&copies);
}

void exchange_response_end(struct exchange *exchange, struct fields trailers)
{
    let_go_of_upstream(exchange);
    if (exchange->capture)
        capture_end(exchange);
    else
        send_end(exchange, trailers);
}

void exchange_release_response(struct exchange *exchange, struct response *response, struct slice body)
{
    if (exchange_update_needles(exchange))
        send_head(exchange, response);
    else
        exchange_stop(exchange, OUT_OF_MEMORY, END_CUT);
    if (!exchange->refusal.code && (exchange->scrubber ? scrub_body : send_body)(exchange, body, false))
        send_end(exchange, (struct fields){ 0 });
}

/* An origin may close an idle connection just as it is reused (RFC 9112, section 9.3.1; RFC 9113,
 * section 8.7). */
void exchange_upstream_failed(struct exchange *exchange, struct refusal refusal, enum failure failure)
{
    bool retry = failure == FAILURE_UNPROCESSED
                     ? exchange->request->length == 0 && exchange->retries < RETRIES_MAX
                     : failure == FAILURE_SILENT && exchange->upstream->reused && exchange->retries == 0 &&
                           exchange_is_repeatable(exchange);
    let_go_of_upstream(exchange);
    exchange->retries++;
    exchange->unprocessed = failure == FAILURE_UNPROCESSED;
    if (retry && !exchange->plan_is_stale)
        exchange_connect(exchange);
    else if (exchange->unprocessed)
        exchange_stop(exchange,
                      REFUSE(UPSTREAM_UNREACHABLE, "the origin turned the request away unprocessed"),
                      END_UPSTREAM_FAILED);
    else
        exchange_stop(exchange, refusal, END_UPSTREAM_FAILED);
}
