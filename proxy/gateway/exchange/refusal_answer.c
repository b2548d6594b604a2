/* Writing a refusal, in whichever form its client will show. */
#include "answer_parts.h"
#include "gateway/filter/request_scan.h"

#include "keygate/base/encoding.h"
#include "keygate/control/marks.h"
#include "keygate/inspect/git.h"
#include "keygate/inspect/mcp.h"

#include <stdio.h>

enum { GIT_REASON_MAX = 400 };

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
    bool ok = (exchange->body.is_received || !git_is_client(exchange->request)) &&
              git_write_report(&exchange->body.inspection, slice_head(buffer_slice(&reason), GIT_REASON_MAX),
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
    bool ok = !data.failed && mcp_write_refusal(&exchange->body.inspection, detail,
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
                       (exchange->outcome.refusal.code == REFUSAL_TRIFECTA || exchange->approval.sought);
    enum refusal_code code = exchange->outcome.refusal.code;
    buffer_add(out, buffer_slice(&exchange->explanation.text));
    if (code == REFUSAL_NO_RULE && !exchange->explanation.needs_edit && exchange->request->path.len > 0 &&
        strcmp(exchange->request->origin.host.name, INTERNAL_HOST) != 0)
        buffer_printf(out, "%sThe operator's command for it is `keygate allow %s`.", out->len > 0 ? " " : "",
                      exchange->id.text);
    if (code == REFUSAL_FOREIGN_CREDENTIAL && exchange->plan.swap.stranger[0])
        buffer_add_text(
            out, "That is another sandbox's placeholder, which a file may have kept from an earlier run.");
    if (code == REFUSAL_SECRET_IN_REQUEST && request_scan_secret(exchange))
        found_secret_write(request_scan_secret(exchange), out);
    if (code == REFUSAL_BUDGET_EXHAUSTED)
        buffer_add(out, buffer_slice(&exchange->budgeting.exhausted));
    if (exchange->approval.rejection.len > 0)
        buffer_printf(out, "Their reason: \"%.*s\".", SLICE_ARG(buffer_slice(&exchange->approval.rejection)));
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

void refusal_answer_write(const struct exchange *exchange, struct answer *answer)
{
    const struct refusal_kind *kind = refusal_kind(exchange->outcome.refusal.code);
    const struct rule *rule = exchange->verdict.rule;
    bool safe_to_retry = refusal_has(exchange->outcome.refusal.code, MAY_RETRY) &&
                         (!exchange->sending.is_head_sent || exchange->connection.was_unprocessed ||
                          sending_is_harmless(exchange));
    bool has_own_status = exchange->outcome.refusal.code == REFUSAL_DENIED && rule && rule->deny_status;
    answer->status = answer->refusal_status = has_own_status ? rule->deny_status : kind->status;
    answer_add_field(answer, "Cache-Control", SLICE("no-store"));
    answer_add_field(answer, "Keygate-Code", slice_of(kind->code));
    answer_add_field(answer, "X-Should-Retry", safe_to_retry ? SLICE("true") : SLICE("false"));

    struct buffer subject = { 0 }, addition = { 0 };
    char status_url[64];
    describe_request(exchange, &subject);
    write_addition(exchange, &addition);
    snprintf(status_url, sizeof status_url, "http://" INTERNAL_HOST INTERNAL_PENDING "%s",
             exchange->approval.item.text);
    struct problem problem = {
        .refusal = exchange->outcome.refusal,
        .status = answer->status,
        .subject = buffer_slice(&subject),
        .rule = rule ? rule->name : NULL,
        .reason = refusal_has(exchange->outcome.refusal.code, SHOWS_REASON)
                      ? verdict_reason(&exchange->verdict, exchange->outcome.refusal.code)
                      : NULL,
        .addition = buffer_slice(&addition),
        .status_url = exchange->outcome.refusal.code == REFUSAL_QUEUED ? status_url : NULL,
        .request_id = exchange->id.text,
        .sent = exchange->sending.is_head_sent,
    };
    write_problem(exchange, &problem, answer);
    buffer_free(&subject);
    buffer_free(&addition);

    if (exchange->outcome.refusal.code == REFUSAL_PROXY_AUTH_REQUIRED) {
        answer_add_field(answer, "Proxy-Authenticate", SLICE("Basic realm=\"keygate\""));
    } else if (exchange->outcome.refusal.code == REFUSAL_RATE_LIMITED && answer->value.len == 0) {
        buffer_add_number(&answer->value,
                          (uint64_t)((exchange->charge.receipt.retry_after + SECOND - 1) / SECOND));
        answer_add_field(answer, "Retry-After", buffer_slice(&answer->value));
    } else if (exchange->outcome.refusal.code == REFUSAL_TOO_MANY_WAITING) {
        answer_add_field(answer, "Retry-After", SLICE("60"));
    }
}
