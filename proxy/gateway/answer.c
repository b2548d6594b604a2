/* A refusal as a response: a problem document, or a status for gRPC. */
#include "exchange_internal.h"

#include "keygate/base/encoding.h"
#include "keygate/os/clock.h"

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
    case 414:
    case 431:
        return SLICE("8"); /* RESOURCE_EXHAUSTED */
    default:
        return SLICE("14"); /* UNAVAILABLE */
    }
}

static void write_grpc_message(const struct problem *problem, struct buffer *out)
{
    struct buffer text = { 0 };
    problem_write_detail(problem, &text);
    buffer_printf(&text, " [%s, request %s]", refusal_kind(problem->refusal.code)->code, problem->request_id);
    percent_encode(buffer_slice(&text), " !\"#$&'()*+,/:;<=>?@[]`", out);
    out->failed |= text.failed;
    buffer_free(&text);
}

static void send_refusal(struct exchange *exchange, bool grpc, struct slice text)
{
    const struct refusal_kind *kind = refusal_kind(exchange->refusal.code);
    bool safe_to_retry =
        kind->retry && (!exchange->sent || exchange->unprocessed || exchange->verdict.effect == EFFECT_READ);
    struct field fields[6] = {
        { SLICE("Content-Type"), grpc ? SLICE("application/grpc") : SLICE("application/problem+json") },
        { SLICE("Cache-Control"), SLICE("no-store") },
        { SLICE("Keygate-Code"), slice_of(kind->code) },
        { SLICE("X-Should-Retry"), safe_to_retry ? SLICE("true") : SLICE("false") },
    };
    struct response response = {
        .status = grpc ? 200 : kind->status,
        .fields = { fields, 4 },
        .length = grpc ? 0 : (int64_t)text.len,
        .has_body = !grpc && !slice_equal(exchange->request->method, SLICE("HEAD")),
    };
    response.reason = slice_of(status_reason(response.status));
    if (grpc) {
        fields[response.fields.count++] =
            (struct field){ SLICE("grpc-status"), grpc_status_for(kind->status) };
        fields[response.fields.count++] = (struct field){ SLICE("grpc-message"), text };
    } else if (exchange->refusal.code == REFUSAL_PROXY_AUTH_REQUIRED) {
        fields[response.fields.count++] =
            (struct field){ SLICE("Proxy-Authenticate"), SLICE("Basic realm=\"keygate\"") };
    }

    struct downstream *side = exchange->downstream;
    exchange->status = kind->status;
    exchange->step = STEP_DELIVERING;
    exchange->progressed = clock_steady();
    side->ops->send_head(side, &response, exchange->refusal.code);
    if (response.has_body)
        side->ops->send_body(side, text);
    side->ops->send_end(side, (struct fields){ 0 });
}

bool exchange_answer(struct exchange *exchange)
{
    const struct rule *rule = exchange->verdict.rule;
    struct buffer subject = { 0 }, text = { 0 };
    describe_request(exchange, &subject);
    struct problem problem = {
        .refusal = exchange->refusal,
        .subject = buffer_slice(&subject),
        .rule = rule ? rule->name : NULL,
        .reason = rule && refusal_kind(exchange->refusal.code)->status == 403 ? rule->reason : NULL,
        .request_id = exchange->id.text,
        .sent = exchange->sent,
    };
    bool grpc =
        fields_say_grpc(exchange->request->fields) && exchange->refusal.code != REFUSAL_PROXY_AUTH_REQUIRED;
    (grpc ? write_grpc_message : problem_write)(&problem, &text);
    bool ok = !text.failed;
    if (ok)
        send_refusal(exchange, grpc, buffer_slice(&text));
    buffer_free(&subject);
    buffer_free(&text);
    return ok;
}
