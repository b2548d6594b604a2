#include "capture.h"

#include "gateway/exchange/exchange_internal.h"

#include "keygate/audit/line.h"
#include "keygate/control/captures.h"
#include "keygate/http/coding.h"
#include "keygate/keys/capture.h"

enum { BODY_MAX = 256 * 1024 };

struct capture {
    struct filter filter;
    struct response response; /* its text is in `head` */
    struct field fields[FIELDS_MAX];
    struct buffer head, body;
    struct arena placeholders; /* of headers */
    enum coding coding;
    size_t tokens; /* how many were taken out */
};

static struct capture *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct capture, filter);
}

static bool applies(const struct exchange *exchange)
{
    return exchange->verdict.capture && !exchange->request->is_tunnel;
}

/* These describe the body as it came. A digest of it would let a short token be guessed, too. */
static bool describes_body(struct slice name)
{
    return field_describes_content(name) || slice_equal_nocase(name, SLICE("etag"));
}

static enum step response_head(struct filter *filter, struct response *response)
{
    struct capture *held = of(filter);
    if (response->status == 101 || response->status == 206)
        return filter_withhold(filter, WITHHELD("it is not one whole body"));
    if (response_is_interim(response))
        return STEP_WAIT;
    held->head.sensitive = true;
    held->body = (struct buffer){ .sensitive = true, .cap = BODY_MAX };
    buffer_add(&held->head, response->reason);
    for (size_t i = 0; i < response->fields.count; i++) {
        buffer_add(&held->head, response->fields.items[i].name);
        buffer_add(&held->head, response->fields.items[i].value);
    }
    held->response = *response;
    held->response.fields.items = held->fields;
    held->coding = coding_of_response(response);
    struct slice rest = buffer_slice(&held->head);
    bool ok = slice_take(&rest, response->reason.len, &held->response.reason);
    for (size_t i = 0; ok && i < response->fields.count; i++)
        ok = slice_take(&rest, response->fields.items[i].name.len, &held->fields[i].name) &&
             slice_take(&rest, response->fields.items[i].value.len, &held->fields[i].value);
    return ok ? STEP_WAIT : exchange_refuse(filter->exchange, OUT_OF_MEMORY);
}

static enum step response_body(struct filter *filter, struct slice bytes)
{
    buffer_add(&of(filter)->body, bytes);
    return of(filter)->body.failed ? filter_withhold(filter, WITHHELD("it is over 256 KiB")) : STEP_WAIT;
}

static enum step pass_response(struct capture *held)
{
    fields_remove(&held->response.fields, describes_body);
    if (held->response.has_body)
        held->response.length = (int64_t)held->body.len;
    enum step next = filter_pass_response_head(&held->filter, &held->response);
    if (next == STEP_WAIT)
        next = filter_pass_response_body(&held->filter, buffer_slice(&held->body));
    return next == STEP_WAIT ? filter_pass_response_end(&held->filter, (struct fields){ 0 }) : next;
}

enum step after_storing_tokens(struct exchange *exchange, struct control_task *done)
{
    if (done->refusal.code)
        return exchange_refuse(exchange, done->refusal);
    return pass_response(filter_find(exchange, FILTER_CAPTURE));
}

/* Puts placeholders in the tokens' places, and the tokens into `found`. */
static struct refusal rewrite(struct capture *held, struct list *found)
{
    const struct exchange *exchange = held->filter.exchange;
    const struct credential *credential = exchange->verdict.capture;
    const struct identity *identity = &exchange->sandbox->identity;
    if (!credential)
        return WITHHELD("the policy changed meanwhile");

    struct buffer decoded = { .sensitive = true };
    bool is_readable =
        held->body.len == 0 || coding_decode(held->coding, buffer_slice(&held->body), BODY_MAX, &decoded);
    buffer_free(&held->body);
    held->body.cap = 0;
    struct refusal refusal = WITHHELD("it cannot be decoded, or is over 256 KiB");
    if (is_readable)
        refusal = capture_rewrite(credential, identity, &held->response, buffer_slice(&decoded), found,
                                  &held->body);
    buffer_free(&decoded);
    if (refusal.code)
        return refusal;
    return capture_rewrite_headers(credential, identity, held->response.fields, found, &held->placeholders);
}

/* Trailers are dropped, since no token is looked for in them. */
static enum step response_end(struct filter *filter, struct fields trailers)
{
    (void)trailers;
    struct exchange *exchange = filter->exchange;
    struct list found = { 0 };
    struct refusal refusal = rewrite(of(filter), &found);
    enum step next;
    exchange_leave_origin(exchange);
    if (refusal.code) {
        next = filter_withhold(filter, refusal);
    } else if (found.count == 0) {
        next = pass_response(of(filter));
    } else {
        of(filter)->tokens = found.count;
        next = await_task(exchange, control_task_to_capture(exchange->sandbox, &found), STEP_STORE_TOKENS);
    }
    captured_free_all(&found);
    return next;
}

static void log_tokens(const struct filter *filter, struct buffer *line)
{
    if (of(filter)->tokens > 0)
        audit_line_number(line, "captured", of(filter)->tokens);
}

static size_t memory(const struct filter *filter)
{
    return of(filter)->head.size + of(filter)->body.size;
}

static void free_filter(struct filter *filter)
{
    buffer_free(&of(filter)->head);
    buffer_free(&of(filter)->body);
    arena_free(&of(filter)->placeholders);
}

DEFINE_FILTER(CAPTURE) = {
    .size = sizeof(struct capture),
    .applies = applies,
    .needs_plain_response = true,
    .sees_interim_heads = true,
    .response_head = response_head,
    .response_body = response_body,
    .response_end = response_end,
    .log = log_tokens,
    .memory = memory,
    .free = free_filter,
};
