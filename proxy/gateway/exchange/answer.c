#include "answer.h"

#include "answer_parts.h"
#include "gateway/filter/recording.h"

#include "keygate/inspect/git.h"
#include "keygate/os/clock.h"

enum { ANSWER_MAX = 2 * 1024 * 1024 };

/* git sends a push whole before it reads the answer. */
static bool is_push_worth_waiting_for(const struct exchange *exchange)
{
    const uint64_t most = (uint64_t)2 << 30;
    return exchange->body.inspection.push.wants_report && exchange->body.bytes_received < most &&
           git_is_client(exchange->request);
}

bool answer_awaits_body(const struct exchange *exchange)
{
    enum refusal_code code = exchange->outcome.refusal.code;
    if (exchange->body.is_received)
        return false;
    if (!code)
        return exchange->is_mocked;
    /* A push that is cut for a secret has changed nothing at its origin, and git can still be told why. */
    bool is_cut_push = code == REFUSAL_SECRET_IN_REQUEST && is_push_worth_waiting_for(exchange);
    if (!refusal_has(code, AWAITS_BODY) || (exchange->sending.is_head_sent && !is_cut_push))
        return false;
    if (judge_standing(exchange, clock_wall()).code)
        return false;
    /* A recording should show what was blocked, unless that was for its size. */
    if (code != REFUSAL_BODY_TOO_LARGE && recording_awaits_body(exchange))
        return true;
    return is_push_worth_waiting_for(exchange);
}

enum step answer_send_more(struct exchange *exchange)
{
    const struct downstream *side = exchange->downstream;
    enum step next = STEP_WAIT;
    while (next == STEP_WAIT && exchange->unsent_answer.len > 0 && !side->ops->is_congested(side)) {
        progress_note(exchange);
        next = filters_response_body(exchange, slice_head(exchange->unsent_answer, BODY_PIECE));
        exchange->unsent_answer = slice_from(exchange->unsent_answer, BODY_PIECE);
    }
    if (next != STEP_WAIT || exchange->unsent_answer.len > 0)
        return next;
    return filters_response_end(exchange, (struct fields){ 0 });
}

static enum step send_answer(struct exchange *exchange, struct answer *answer)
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
    enum step next = filters_response_head(exchange, &response);
    if (next != STEP_WAIT)
        return next;
    if (answer->refusal_status)
        response_set_status(exchange, answer->refusal_status);
    if (response.has_body && answer->borrowed.len > 0) {
        exchange->unsent_answer = answer->borrowed;
        return STEP_STREAM_ANSWER;
    }
    if (response.has_body)
        next = filters_response_body(exchange, buffer_slice(&answer->body));
    return next == STEP_WAIT ? filters_response_end(exchange, answer->trailers) : next;
}

static void write_page(const struct exchange *exchange, struct answer *answer)
{
    answer->type = "application/json";
    answer_add_field(answer, "Cache-Control", SLICE("no-store"));
    buffer_add(&answer->body, buffer_slice(&exchange->page));
    answer->body.failed |= exchange->page.failed;
}

static enum step write_and_send(struct exchange *exchange, struct answer *answer)
{
    struct refusal unmockable = NO_REFUSAL;
    if (exchange->outcome.refusal.code)
        refusal_answer_write(exchange, answer);
    else if (exchange->is_mocked)
        unmockable = mock_write(exchange, answer);
    else
        write_page(exchange, answer);

    if (unmockable.code)
        return exchange_stop(exchange, unmockable, END_COMPLETE);
    if (answer->body.failed || answer->value.failed)
        return STEP_ABORT;
    return send_answer(exchange, answer);
}

enum step step_reply(struct exchange *exchange)
{
    filters_bypass(exchange);
    if (answer_awaits_body(exchange))
        return STEP_DISCARD_BODY;
    struct answer answer = { .status = 200, .body.cap = ANSWER_MAX };
    enum step next = write_and_send(exchange, &answer);
    buffer_free(&answer.body);
    buffer_free(&answer.value);
    return next;
}
