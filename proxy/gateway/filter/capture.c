/* Holding a response back whole, until the tokens in it have been stored and replaced with placeholders. */
#include "gateway/exchange/exchange_internal.h"

#include "keygate/control/captures.h"
#include "keygate/keys/capture.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

enum { BODY_MAX = 256 * 1024 };

struct held_response {
    struct response response; /* its text is in `head` */
    struct field fields[FIELDS_MAX];
    struct buffer head, body;
    struct arena placeholders; /* of headers */
    enum coding coding;
};

bool capture_begin(struct exchange *exchange)
{
    if (exchange->capture || !exchange->verdict.capture || exchange->request->is_tunnel ||
        exchange->status != 0)
        return true;
    if (!(exchange->capture = calloc(1, sizeof *exchange->capture)))
        return false;
    exchange->capture->head.sensitive = true;
    exchange->capture->body = (struct buffer){ .sensitive = true, .cap = BODY_MAX };
    return true;
}

size_t capture_memory(const struct held_response *held)
{
    return held ? sizeof *held + held->head.size + held->body.size : 0;
}

void capture_free(struct held_response *held)
{
    if (!held)
        return;
    buffer_free(&held->head);
    buffer_free(&held->body);
    arena_free(&held->placeholders);
    free(held);
}

static void withhold(struct exchange *exchange, struct refusal refusal)
{
    exchange_stop(exchange, refusal, END_UPSTREAM_FAILED);
}

/* These describe the body as it came. A digest of it would let a short token be guessed, too. */
static bool describes_body(struct slice name)
{
    return field_describes_content(name) || slice_equal_nocase(name, SLICE("etag"));
}

void capture_head(struct exchange *exchange, const struct response *response)
{
    struct held_response *held = exchange->capture;
    if (response->status == 101 || response->status == 206) {
        withhold(exchange, WITHHELD("it is not one whole body"));
        return;
    }
    if (response->status < 200)
        return;
    buffer_add(&held->head, response->reason);
    for (size_t i = 0; i < response->fields.count; i++) {
        buffer_add(&held->head, response->fields.items[i].name);
        buffer_add(&held->head, response->fields.items[i].value);
    }
    held->response = *response;
    held->response.fields.items = held->fields;
    held->coding = coding_of(response->fields, SLICE("content-encoding"));
    struct slice rest = buffer_slice(&held->head);
    bool ok = slice_take(&rest, response->reason.len, &held->response.reason);
    for (size_t i = 0; ok && i < response->fields.count; i++)
        ok = slice_take(&rest, response->fields.items[i].name.len, &held->fields[i].name) &&
             slice_take(&rest, response->fields.items[i].value.len, &held->fields[i].value);
    if (!ok)
        exchange_stop(exchange, OUT_OF_MEMORY, END_CUT);
    exchange->progressed = clock_steady();
}

void capture_body(struct exchange *exchange, struct slice bytes)
{
    buffer_add(&exchange->capture->body, bytes);
    exchange->progressed = clock_steady();
    if (exchange->capture->body.failed)
        withhold(exchange, WITHHELD("it is over 256 KiB"));
}

static void release_response(struct exchange *exchange)
{
    struct held_response *held = exchange->capture;
    fields_remove(&held->response.fields, describes_body);
    if (held->response.has_body)
        held->response.length = (int64_t)held->body.len;
    exchange_release_response(exchange, &held->response, buffer_slice(&held->body));
}

static void after_storing(struct exchange *exchange, struct control_task *control_task)
{
    if (control_task->refusal.code)
        exchange_stop(exchange, control_task->refusal, END_CUT);
    else
        release_response(exchange);
}

static struct refusal rewrite(struct exchange *exchange, struct list *found)
{
    struct held_response *held = exchange->capture;
    struct buffer decoded = { .sensitive = true };
    bool is_readable =
        held->body.len == 0 || coding_decode(held->coding, buffer_slice(&held->body), BODY_MAX, &decoded);
    buffer_free(&held->body);
    held->body.cap = 0;
    struct refusal refusal =
        !exchange->verdict.capture ? WITHHELD("the policy changed meanwhile")
        : !is_readable             ? WITHHELD("it cannot be decoded, or is over 256 KiB")
                                   : capture_rewrite(exchange->verdict.capture, &exchange->sandbox->identity,
                                                     &held->response, buffer_slice(&decoded), found, &held->body);
    buffer_free(&decoded);
    if (refusal.code)
        return refusal;
    return capture_rewrite_headers(exchange->verdict.capture, &exchange->sandbox->identity,
                                   held->response.fields, found, &held->placeholders);
}

void capture_end(struct exchange *exchange)
{
    struct list found = { 0 };
    struct refusal refusal = rewrite(exchange, &found);
    exchange_leave_origin(exchange);
    if (refusal.code) {
        withhold(exchange, refusal);
    } else if (found.count == 0) {
        release_response(exchange);
    } else {
        exchange->tokens_captured = found.count;
        exchange_await(exchange, control_task_to_capture(exchange->sandbox, &found), STEP_STORING,
                       after_storing);
    }
    captured_free_all(&found);
}
