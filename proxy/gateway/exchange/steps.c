/*
 * The life of an exchange: every step in order, and the one loop that moves between them.
 *
 * An ordinary request goes through these, and waits only where there is an ellipsis:
 *
 *     DECIDE PLAN SCAN ACT RESOLVE... DECIDE PLAN SCAN ACT MARK RESERVE_BUDGET SPEND_GRANT CHARGE
 *     LOG... GATHER_KEYS CONNECT... SEND RELAY... DELIVER... CLOSE
 *
 * Three things can happen in any step, and so are no step's successors:
 *
 *   - A refusal, a failure or a timeout leads to STOP.
 *   - A revocation, a pause, an expiry or a reload makes review.c judge every open exchange again, and send
 *     those that may not go on to STOP. That is how a stream is cut.
 *   - A client that goes away leads to CLOSE.
 */
#include "exchange_internal.h"
#include "gateway/filter/capture.h"
#include "timeouts.h"

#include "keygate/os/clock.h"

struct step_kind {
    /* Runs when the exchange enters the step. A step that has none only waits. */
    enum step (*enter)(struct exchange *exchange);
    /* Runs when the control thread has done what the step waits for. See await.h. */
    enum step (*resume)(struct exchange *exchange, struct control_task *done);
    /* Runs four times a second while the step waits. */
    enum step (*timeout)(struct exchange *exchange, millis waited);
    /* The steps that may follow, as a set of TO(). */
    uint64_t next;
};

#define TO(step) ((uint64_t)1 << STEP_##step)

/* clang-format off */
static const struct step_kind steps[] = {
    /* The client's head has been parsed. */
    [STEP_OPEN] = { .next = TO(DECIDE) },

    /*
     * Deciding. Nothing leaves keygate yet but a DNS query. The exchange comes back to DECIDE whenever it has
     * learnt more or has waited, so what it acts on is always a fresh verdict.
     */

    /* Asks the policy, with what is known so far. */
    [STEP_DECIDE] = { step_decide, .next = TO(READ_AHEAD) | TO(HOLD_BODY) | TO(PLAN) },
    /* Has the rules read a large or compressed body in a job, so that deciding it is quick. */
    [STEP_READ_AHEAD] = { step_read_ahead, .timeout = timeout_of_silence, .next = TO(DECIDE) },
    /* Collects more of a body that a rule or a person reads, or in which a key may stand. */
    [STEP_HOLD_BODY] = { step_hold_body, .timeout = timeout_of_silence, .next = TO(DECIDE) | TO(AWAIT_ROOM) },
    /* Reads no more of a large body until the sandbox's other large bodies leave room for it. */
    [STEP_AWAIT_ROOM] = { step_await_room, .timeout = timeout_of_room, .next = TO(DECIDE) },
    /* Finds the placeholders, and refuses foreign keys. It waits if that takes a job. */
    [STEP_PLAN] = { step_plan, .timeout = timeout_of_silence, .next = TO(SCAN) | TO(DECIDE) },
    /* Shows the head and the held body to the filters, before a DNS query could carry a key out. */
    [STEP_SCAN] = { step_scan, .timeout = timeout_of_silence, .next = TO(ACT) | TO(DECIDE) },
    /* Chooses the way on from the verdict. */
    [STEP_ACT] = { step_act, .next = TO(RESOLVE) | TO(REFER) | TO(MARK) | TO(LOG) },
    /* Finds the origin's addresses, each of which is then decided. */
    [STEP_RESOLVE] = { step_resolve, .timeout = timeout_of_lookup, .next = TO(DECIDE) },

    /*
     * Recording. Whatever the request will use up or cause is durable before it happens.
     */

    /* Notes that the request needs a person. */
    [STEP_REFER] = { step_refer, .next = TO(LOG) },
    /* Stores the trifecta's marks that the request earns its sandbox. */
    [STEP_MARK] = { step_mark, after_marking, timeout_of_marking, TO(DECIDE) | TO(MOCK) | TO(RESERVE_BUDGET) },
    /* Reserves what a model call could cost. It waits while other calls hold all that is left. */
    [STEP_RESERVE_BUDGET] = { step_reserve_budget, after_budget_changed, timeout_of_budget,
                              TO(DECIDE) | TO(SPEND_GRANT) },
    /* Takes one use of the grant that lets it through, if that has a count. */
    [STEP_SPEND_GRANT] = { step_spend_grant, after_spending, timeout_of_store, TO(DECIDE) | TO(CHARGE) },
    /* Counts it against its rates and uses. From here on it is too late to ask, queue or mock it. */
    [STEP_CHARGE] = { step_charge, after_storing_use, timeout_of_store, TO(LOG) },
    /* Notes that keygate answers in the origin's place. */
    [STEP_MOCK] = { step_mock, .next = TO(LOG) },
    /* Writes the `request` line, and waits until it is in the log. */
    [STEP_LOG] = { step_log, .next = TO(GATHER_KEYS) | TO(BRIEF) | TO(SERVE_INTERNAL) | TO(REPLY) },

    /*
     * Requests that go to a person, or to keygate itself.
     */

    /* Writes what the approver will read, in a job, and hands it to the inbox. */
    [STEP_BRIEF] = { step_brief, .timeout = timeout_of_briefing, .next = TO(ASK) | TO(QUEUE) },
    /* Waits for a person. An approved request starts over. */
    [STEP_ASK] = { NULL, after_asking, timeout_of_asking, TO(DECIDE) },
    /* Waits for the inbox to store it, and then stops with the refusal `queued`. */
    [STEP_QUEUE] = { NULL, after_queueing, timeout_of_store, 0 },
    /* Writes a page of keygate.internal. */
    [STEP_SERVE_INTERNAL] = { step_serve_internal, after_look_up, timeout_of_store, TO(REPLY) },

    /*
     * Forwarding.
     */

    /* Checks that each key is at hand. */
    [STEP_GATHER_KEYS] = { step_gather_keys, .next = TO(AWAIT_KEY) | TO(CONNECT) },
    /* Waits for one that must be fetched or minted. */
    [STEP_AWAIT_KEY] = { NULL, after_fetching, timeout_of_fetching, TO(GATHER_KEYS) },
    /* Takes a pooled connection or dials one. A reload, or a new client certificate, makes it start again. */
    [STEP_CONNECT] = { step_connect, .timeout = timeout_of_connecting, .next = TO(SEND) | TO(CONNECT) | TO(AWAIT_KEY) },
    /* Decides for the last time, puts the keys in, and sends the head. */
    [STEP_SEND] = { step_send, .next = TO(RELAY) | TO(AWAIT_KEY) },
    /* Passes both bodies through the filters, piece by piece. A harmless request may be tried again. */
    [STEP_RELAY] = { step_relay, .timeout = timeout_of_silence,
                     .next = TO(DELIVER) | TO(STORE_TOKENS) | TO(CONNECT) },
    /* Holds a response back until the tokens that were taken out of it are stored. */
    [STEP_STORE_TOKENS] = { NULL, after_storing_tokens, timeout_of_store, TO(DELIVER) },

    /*
     * Ending.
     */

    /* Drops the origin. The client is then told why, or is cut off if its response has begun. */
    [STEP_STOP] = { step_stop, .next = TO(LOG) | TO(REPLY) | TO(ABORT) },
    /* Gives the client a response of keygate's own: a refusal, a mock or a page. */
    [STEP_REPLY] = { step_reply, .next = TO(DISCARD_BODY) | TO(STREAM_ANSWER) | TO(DELIVER) | TO(ABORT) },
    /* Reads a body that goes nowhere, for a client that reads no answer until it has sent all. */
    [STEP_DISCARD_BODY] = { step_discard_body, .timeout = timeout_of_discarding, .next = TO(REPLY) },
    /* Sends a mock's body, which may be large, as the client has room for it. */
    [STEP_STREAM_ANSWER] = { answer_send_more, .timeout = timeout_of_silence, .next = TO(DELIVER) },
    /* Waits for the end of the response to leave. Until it has, a revocation can still discard it. */
    [STEP_DELIVER] = { step_deliver, .timeout = timeout_of_silence, .next = TO(CLOSE) },
    /* Closes the exchange so that the client sees a failure. */
    [STEP_ABORT] = { step_abort, .next = TO(CLOSED) },
    /* Writes the `response` line. The memory is freed at the end of the worker's turn. */
    [STEP_CLOSE] = { step_close, .next = TO(CLOSED) },
    [STEP_CLOSED] = { .next = 0 },
};
/* clang-format on */

_Static_assert(COUNT_OF(steps) == STEP_WAIT, "every step has a row");

static bool may_follow(enum step step, enum step next)
{
    uint64_t from_anywhere = step == STEP_CLOSED ? 0 : TO(STOP) | TO(CLOSE);
    return ((steps[step].next | from_anywhere) >> next & 1) != 0;
}

static void run_steps(struct exchange *exchange, enum step next)
{
    if (next == STEP_WAIT)
        return;
    while (next != STEP_WAIT) {
        INVARIANT(may_follow(exchange->progress.step, next));
        exchange->progress.step = next;
        next = steps[next].enter ? steps[next].enter(exchange) : STEP_WAIT;
    }
    if (steps[exchange->progress.step].timeout)
        progress_note(exchange);
}

void exchange_go(struct exchange *exchange, enum step next)
{
    INVARIANT(!exchange->progress.is_moving);
    exchange->progress.is_moving = true;
    run_steps(exchange, next);
    if (exchange->progress.step != STEP_CLOSED)
        run_steps(exchange, memory_check(exchange));
    exchange->progress.is_moving = false;
}

enum step step_resume(struct exchange *exchange, struct control_task *done)
{
    const struct step_kind *step = &steps[exchange->progress.step];
    INVARIANT(step->resume);
    return step->resume(exchange, done);
}

enum step step_check_timeout(struct exchange *exchange, millis now)
{
    const struct step_kind *step = &steps[exchange->progress.step];
    return step->timeout ? step->timeout(exchange, now - exchange->progress.since) : STEP_WAIT;
}

bool step_is_reading(enum step step)
{
    return step == STEP_READ_AHEAD || step == STEP_HOLD_BODY || step == STEP_AWAIT_ROOM ||
           step == STEP_PLAN || step == STEP_SCAN;
}

void progress_note(struct exchange *exchange)
{
    exchange->progress.since = clock_steady_roughly();
}
