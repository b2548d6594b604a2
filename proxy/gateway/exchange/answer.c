/* The responses that keygate writes itself. A refusal takes whichever form its client will show. */
#include "answer.h"

#include "keygate/base/encoding.h"
#include "keygate/control/marks.h"
#include "keygate/inspect/git.h"
#include "keygate/inspect/mcp.h"
#include "keygate/os/clock.h"

#include <stdio.h>

enum { ANSWER_MAX = 2 * 1024 * 1024, GIT_REASON_MAX = 400 };

static struct slice grpc_status_for(int status)
{
    switch (status) {
    case 400:
        return SLICE("3"); /* INVALID_ARGUMENT */
    case 403:
        return SLICE("7"); /* PERMISSION_DENIED */
    case 408:
    case 504:
        return SLICE("4"); /* DEADLINE_EXCEEDED */
    case 413:
    case 414:
    case 429:
    case 431:
        return SLICE("8"); /* RESOURCE_EXHAUSTED */
    default:
        return SLICE("14"); /* UNAVAILABLE */
    }
}

static void write_for_grpc(struct slice detail, struct answer *answer)
{
    percent_encode(detail, " !\"#$&'()*+,/:;<=>?@[]`", &answer->value);
    answer_add_field(answer, "grpc-status", grpc_status_for(answer->status));
    answer_add_field(answer, "grpc-message", buffer_slice(&answer->value));
    answer->type = "application/grpc";
}

static bool write_for_push(const struct exchange *exchange, const struct problem *problem,
                           struct slice detail, struct answer *answer)
{
    struct buffer reason = { 0 };
    buffer_printf(&reason, "keygate: %s", problem->reason ? problem->reason : problem->refusal.cause);
    answer->type = "application/x-git-receive-pack-result";
    /* git that is still sending would wait for ever after a 200. */
    bool ok = (exchange->request_received || !git_is_client(exchange->request)) &&
              git_write_report(&exchange->inspection, slice_head(buffer_slice(&reason), GIT_REASON_MAX),
                               detail, &answer->body);
    buffer_free(&reason);
    return ok && !answer->body.failed;
}

static bool write_for_mcp(const struct exchange *exchange, const struct problem *problem, struct slice detail,
                          struct answer *answer)
{
    struct buffer data = { 0 };
    problem_write(problem, &data);
    answer->type = "application/json";
    bool ok = !data.failed && mcp_write_refusal(&exchange->inspection, detail,
                                                slice_first_line(buffer_slice(&data)), &answer->body);
    buffer_free(&data);
    return ok && !answer->body.failed;
}

/* gRPC, git's push and MCP carry an error inside a 200, and their clients show little of any other status. */
static void write_problem(const struct exchange *exchange, const struct problem *problem,
                          struct answer *answer)
{
    const struct request *request = exchange->request;
    bool asks_for_login = problem->refusal.code == REFUSAL_PROXY_AUTH_REQUIRED;
    struct buffer text = { 0 };
    problem_write_detail(problem, &text);
    buffer_printf(&text, " [%s, request %s]", refusal_kind(problem->refusal.code)->code, problem->request_id);
    struct slice detail = buffer_slice(&text);

    if (!asks_for_login && fields_say_grpc(request->fields)) {
        write_for_grpc(detail, answer);
        answer->status = 200;
    } else if (!asks_for_login && answer->status < 500 &&
               (write_for_push(exchange, problem, detail, answer) ||
                write_for_mcp(exchange, problem, detail, answer))) {
        answer->status = 200;
    } else if (!asks_for_login && git_asks_for_refs(request)) {
        answer->type = "text/plain; charset=utf-8";
        buffer_printf(&answer->body, "%.*s\n", SLICE_ARG(detail));
    } else {
        answer->type = "application/problem+json";
        buffer_truncate(&answer->body, 0);
        problem_write(problem, &answer->body);
    }
    answer->body.failed |= text.failed;
    buffer_free(&text);
}

static void write_addition(const struct exchange *exchange, struct buffer *out)
{
    bool is_trifecta = exchange->verdict.in_trifecta &&
                       (exchange->refusal.code == REFUSAL_TRIFECTA || exchange->approval_sought);
    enum refusal_code code = exchange->refusal.code;
    buffer_add(out, buffer_slice(&exchange->finding));
    if (code == REFUSAL_NO_RULE && exchange->request->path.len > 0 &&
        strcmp(exchange->request->origin.host.name, INTERNAL_HOST) != 0)
        buffer_printf(out, "%sThe operator's command for it is `keygate allow %s`.", out->len > 0 ? " " : "",
                      exchange->id.text);
    if (code == REFUSAL_FOREIGN_CREDENTIAL && exchange->swap.stranger[0])
        buffer_add_text(
            out, "That is another sandbox's placeholder, which a file may have kept from an earlier run.");
    if (exchange->rejection.len > 0)
        buffer_printf(out, "Their reason: \"%.*s\".", SLICE_ARG(buffer_slice(&exchange->rejection)));
    for (unsigned each = EXPOSES_PRIVATE; is_trifecta && each <= EXPOSES_UNTRUSTED; each <<= 1) {
        const struct mark *mark = sandbox_mark(exchange->sandbox, each);
        buffer_add_text(out, out->len > 0 ? " " : "");
        if (mark)
            buffer_printf(out, "This sandbox read %s data with %s (request %s).", exposure_name(each),
                          mark->request, mark->id.text);
        else
            buffer_printf(out, "This stream would itself bring in %s data.", exposure_name(each));
    }
}

static void write_refusal(struct exchange *exchange, struct answer *answer)
{
    const struct refusal_kind *kind = refusal_kind(exchange->refusal.code);
    const struct rule *rule = exchange->verdict.rule;
    bool safe_to_retry = refusal_has(exchange->refusal.code, MAY_RETRY) &&
                         (!exchange->sent || exchange->unprocessed || exchange_is_harmless(exchange));
    bool has_own_status = exchange->refusal.code == REFUSAL_DENIED && rule && rule->deny_status;
    answer->status = exchange->status = has_own_status ? rule->deny_status : kind->status;
    answer_add_field(answer, "Cache-Control", SLICE("no-store"));
    answer_add_field(answer, "Keygate-Code", slice_of(kind->code));
    answer_add_field(answer, "X-Should-Retry", safe_to_retry ? SLICE("true") : SLICE("false"));

    struct buffer subject = { 0 }, addition = { 0 };
    char status_url[64];
    describe_request(exchange, &subject);
    write_addition(exchange, &addition);
    snprintf(status_url, sizeof status_url, "http://" INTERNAL_HOST INTERNAL_PENDING "%s",
             exchange->item.text);
    struct problem problem = {
        .refusal = exchange->refusal,
        .status = answer->status,
        .subject = buffer_slice(&subject),
        .rule = rule ? rule->name : NULL,
        .reason = refusal_has(exchange->refusal.code, SHOWS_REASON)
                      ? verdict_reason(&exchange->verdict, exchange->refusal.code)
                      : NULL,
        .addition = buffer_slice(&addition),
        .status_url = exchange->refusal.code == REFUSAL_QUEUED ? status_url : NULL,
        .request_id = exchange->id.text,
        .sent = exchange->sent,
    };
    write_problem(exchange, &problem, answer);
    buffer_free(&subject);
    buffer_free(&addition);

    if (exchange->refusal.code == REFUSAL_PROXY_AUTH_REQUIRED) {
        answer_add_field(answer, "Proxy-Authenticate", SLICE("Basic realm=\"keygate\""));
    } else if (exchange->refusal.code == REFUSAL_RATE_LIMITED && answer->value.len == 0) {
        buffer_add_number(&answer->value, (uint64_t)((exchange->receipt.retry_after + SECOND - 1) / SECOND));
        answer_add_field(answer, "Retry-After", buffer_slice(&answer->value));
    } else if (exchange->refusal.code == REFUSAL_TOO_MANY_WAITING) {
        answer_add_field(answer, "Retry-After", SLICE("60"));
    }
}

static void send_body(struct exchange *exchange, struct slice bytes)
{
    exchange->progressed = clock_steady();
    exchange->bytes_down += exchange->refusal.code ? 0 : bytes.len;
    recording_response_body(exchange, bytes);
    exchange->downstream->ops->send_body(exchange->downstream, bytes);
}

static void send_end(struct exchange *exchange, struct fields trailers)
{
    exchange->response_ended = true;
    exchange->downstream->ops->send_end(exchange->downstream, trailers);
}

void exchange_send_mock_rest(struct exchange *exchange)
{
    struct downstream *side = exchange->downstream;
    while (exchange->mock_rest.len > 0 && !side->ops->is_congested(side)) {
        send_body(exchange, slice_head(exchange->mock_rest, BODY_PIECE));
        exchange->mock_rest = slice_from(exchange->mock_rest, BODY_PIECE);
    }
    if (exchange->mock_rest.len == 0)
        send_end(exchange, (struct fields){ 0 });
}

static void send_answer(struct exchange *exchange, struct answer *answer)
{
    bool is_bodiless = answer->status == 204 || answer->status == 304;
    size_t len = answer->body.len + answer->borrowed.len;
    if (answer->type)
        answer_add_field(answer, "Content-Type", slice_of(answer->type));
    struct response response = {
        .status = answer->status,
        .reason = slice_of(status_reason(answer->status)),
        .fields = { answer->fields, answer->field_count },
        .length = is_bodiless || answer->trailers.count > 0 ? LENGTH_UNKNOWN : (int64_t)len,
        .has_body = len > 0 && !is_bodiless && !slice_equal(exchange->request->method, SLICE("HEAD")),
    };
    exchange->step = STEP_DELIVERING;
    exchange->progressed = clock_steady();
    exchange->status = exchange->status ? exchange->status : answer->status;
    recording_response_head(exchange, &response);
    exchange->downstream->ops->send_head(exchange->downstream, &response, exchange->refusal.code);
    if (response.has_body && answer->borrowed.len > 0) {
        exchange->mock_rest = answer->borrowed;
        exchange_send_mock_rest(exchange);
        return;
    }
    if (response.has_body)
        send_body(exchange, buffer_slice(&answer->body));
    send_end(exchange, answer->trailers);
}

bool exchange_answer(struct exchange *exchange)
{
    struct answer answer = { .status = 200, .body.cap = ANSWER_MAX };
    if (exchange->is_mocked && !exchange->refusal.code)
        exchange->refusal = mock_write(exchange, &answer);
    if (exchange->refusal.code) {
        write_refusal(exchange, &answer);
    } else if (!exchange->is_mocked) {
        answer.type = "application/json";
        answer_add_field(&answer, "Cache-Control", SLICE("no-store"));
        buffer_add(&answer.body, buffer_slice(&exchange->held));
        answer.body.failed |= exchange->held.failed;
    }
    bool ok = !answer.body.failed && !answer.value.failed;
    if (ok)
        send_answer(exchange, &answer);
    buffer_free(&answer.body);
    buffer_free(&answer.value);
    return ok;
}
