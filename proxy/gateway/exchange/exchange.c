/* An exchange's beginning, and all of its endings. */
#include "exchange_internal.h"

#include "keygate/base/wipe.h"
#include "keygate/inspect/git.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

#define MARKING_PATIENCE (SECOND / 4)

void exchange_uncharge_held(struct exchange *exchange)
{
    if (exchange->held_charged > 0)
        load_remove_held_bytes(&exchange->sandbox->load, exchange->held_charged);
    exchange->held_charged = 0;
}

void exchange_drop_held(struct exchange *exchange)
{
    exchange_uncharge_held(exchange);
    inspection_receive(&exchange->inspection, SLICE(""), false);
    bool has_shrunk = exchange->held.size > 0;
    buffer_free(&exchange->held);
    if (has_shrunk)
        exchange_weigh(exchange);
}

static void release(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, release);
    holding_release(&exchange->holding);
    swap_free(&exchange->swap);
    buffer_free(&exchange->rejection);
    buffer_free(&exchange->finding);
    if (exchange->kept_charged > 0)
        load_remove_held_bytes(&exchange->sandbox->load, exchange->kept_charged);
    inspection_free(&exchange->inspection);
    if (exchange->tool_filter)
        buffer_free(&exchange->tool_filter->pending);
    free(exchange->tool_filter);
    scrubber_free(exchange->scrubber);
    needles_release(exchange->needles);
    meters_release(exchange->gateway->state->meters, &exchange->receipt);
    secret_free(exchange->signature);
    chunk_signer_free(exchange->signer);
    capture_free(exchange->capture);
    field_mask_free(exchange->field_mask);
    id_learner_free(exchange->id_learner);
    request_scan_free(exchange->scan);
    (exchange->sandbox == exchange->gateway->state->own ? wiping_free : free)(exchange->request);
    free(exchange);
}

void exchange_leave_origin(struct exchange *exchange)
{
    lookup_cancel(&exchange->lookup);
    exchange_stop_awaiting(exchange);
    exchange_abandon_job(exchange);
    request_scan_stop(exchange->scan);
    exchange->mock_rest.len = 0;
    task_cancel(&exchange->scrub_more);
    if (!exchange->has_reached_origin)
        meters_refund(exchange->gateway->state->meters, &exchange->receipt);
    exchange_stop_connecting(exchange);
    if (exchange->upstream) {
        exchange->upstream->exchange = NULL;
        exchange->upstream->ops->cancel(exchange->upstream,
                                        refusal_has(exchange->refusal.code, DISCARDS_KEY));
    }
    exchange->upstream = NULL;
    exchange_drop_held(exchange);
}

static void close_exchange(struct exchange *exchange)
{
    exchange_leave_origin(exchange);
    if (!exchange->recorded)
        log_request(exchange);
    if (exchange->permitted)
        log_response(exchange);
    recording_finish(exchange);
    exchange->step = STEP_CLOSED;
    exchange->downstream->exchange = NULL;
    list_remove(&exchange->waiter.link);
    list_remove(&exchange->link);
    if (!exchange->job)
        loop_defer(exchange->gateway->loop, STAGE_FREE, &exchange->release);
}

static void abort_exchange(struct exchange *exchange, bool discard)
{
    struct downstream *side = exchange->downstream;
    close_exchange(exchange);
    side->ops->abort(side, discard);
}

/* git sends a push whole before it reads the answer, and a recording should show what was blocked. */
static bool is_worth_hearing_out(const struct exchange *exchange)
{
    const uint64_t worth_waiting_for = (uint64_t)2 << 30;
    if (!exchange->refusal.code)
        return exchange->is_mocked;
    if (!refusal_has(exchange->refusal.code, AWAITS_BODY) || exchange->sent ||
        exchange_standing(exchange, clock_wall()).code)
        return false;
    return (exchange->refusal.code != REFUSAL_BODY_TOO_LARGE && recording_awaits_body(exchange)) ||
           (exchange->inspection.push.wants_report && exchange->bytes_received < worth_waiting_for &&
            git_is_client(exchange->request));
}

void exchange_reply(struct exchange *exchange)
{
    if (!exchange->request_received && is_worth_hearing_out(exchange)) {
        exchange->step = STEP_DISCARDING;
        if (exchange->request_stalled && exchange_wants_request_body(exchange))
            exchange->downstream->ops->resume(exchange->downstream);
    } else if (!exchange_answer(exchange)) {
        abort_exchange(exchange, true);
    }
}

static void on_recorded(struct journal_waiter *waiter, bool ok)
{
    struct exchange *exchange = CONTAINER_OF(waiter, struct exchange, waiter);
    share_enter(exchange->gateway->loop, exchange_share(exchange));
    if (!ok) {
        log_unwritten(exchange);
        exchange->permitted = false;
        exchange->refusal = REFUSE(AUDIT_UNAVAILABLE, "the audit log cannot be written");
        exchange_leave_origin(exchange);
    }
    if (exchange->refusal.code || exchange->is_mocked)
        exchange_reply(exchange);
    else if (exchange->verdict.is_internal)
        exchange_serve_internal(exchange);
    else if (exchange->approval_sought)
        exchange_approval_request(exchange);
    else
        exchange_gather_keys(exchange);
}

void exchange_record(struct exchange *exchange)
{
    exchange->step = STEP_RECORDING;
    log_request(exchange);
}

void exchange_stop(struct exchange *exchange, struct refusal refusal, enum end end)
{
    exchange->refusal = refusal;
    exchange->end = end;
    if (!exchange->recorded && !exchange->is_background &&
        !(exchange->verdict.rule && exchange->verdict.rule->is_quiet))
        recording_start(exchange, end == END_CUT);
    exchange_leave_origin(exchange);
    if (exchange->quiet && exchange->status == 0) {
        exchange->recorded = true;
        exchange_reply(exchange);
    } else if (!exchange->recorded) {
        /* A name that does not resolve was still allowed. */
        if (end != END_UPSTREAM_FAILED)
            verdict_refuse(&exchange->verdict, refusal);
        exchange_record(exchange);
        exchange_count_denial(exchange);
    } else if (exchange->status != 0) {
        abort_exchange(exchange, end != END_UPSTREAM_FAILED);
    } else if (exchange->step != STEP_RECORDING) {
        exchange_reply(exchange);
    }
}

static void take_approval(struct exchange *exchange, const struct own_request *own_request)
{
    exchange->id = own_request->control_task.id;
    exchange->approval = APPROVAL_WHOLE;
    memcpy(exchange->approver, own_request->approver, ACTOR_SIZE);
}

bool exchange_open(const struct caller *caller, struct request *request, struct downstream *side, bool quiet)
{
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange) {
        free(request);
        return false;
    }
    millis now = clock_steady();
    *exchange = (struct exchange){
        .release.run = release,
        .gateway = caller->gateway,
        .sandbox = caller->sandbox,
        .caller = caller,
        .downstream = side,
        .holding.account = caller->sandbox ? &caller->sandbox->account : &caller->gateway->strangers_account,
        .request = request,
        .id = request_id_new(clock_wall()),
        .waiter.written = on_recorded,
        .quiet = quiet,
        .request_received = request->length == 0,
        .started = now,
        .progressed = now,
    };
    if (caller->own_request && !caller_is_keygate(caller))
        take_approval(exchange, caller->own_request);
    side->exchange = exchange;
    list_append(&caller->gateway->exchanges, &exchange->link);
    exchange_admit(exchange);
    exchange_fits(exchange);
    return true;
}

void exchange_move(struct exchange *exchange, struct downstream *side)
{
    exchange->downstream->exchange = NULL;
    exchange->downstream = side;
    side->exchange = exchange;
}

void exchange_request_malformed(struct exchange *exchange, struct refusal refusal)
{
    exchange_stop(exchange, refusal, END_CUT);
}

void exchange_delivered(struct exchange *exchange)
{
    close_exchange(exchange);
}

void exchange_downstream_gone(struct exchange *exchange, enum end end)
{
    if (!exchange->refusal.code)
        exchange->end = end;
    close_exchange(exchange);
}

static struct refusal recheck(struct exchange *exchange, bool reloaded, millis now)
{
    bool is_stale =
        reloaded || (!exchange->refusal.code && !exchange->job && exchange_is_overtaken(exchange, now));
    struct refusal refusal = is_stale ? exchange_readmit(exchange, now) : NO_REFUSAL;
    if (exchange->refusal.code)
        return NO_REFUSAL; /* it is ending already */
    if (exchange->approval_sought && exchange->step == STEP_STORING)
        return NO_REFUSAL; /* it may be queued by now, and its client must be told so */
    if (!refusal.code)
        refusal = exchange_waits_for_person(exchange) && exchange->gateway->state->draining
                      ? STOPPING
                      : exchange_standing(exchange, now);
    return refusal.code ? refusal : exchange_check_credentials(exchange, now, NULL);
}

size_t exchanges_review(struct gateway *gateway, bool reloaded, bool keys_changed)
{
    size_t cut = 0;
    millis now = clock_wall();
    /* Cutting one exchange can close its connection, and others with it, so this survives any removal. */
    struct list waiting = { 0 };
    list_append_all(&waiting, &gateway->exchanges);
    while (waiting.first) {
        struct exchange *exchange = CONTAINER_OF(waiting.first, struct exchange, link);
        list_append(&gateway->exchanges, &exchange->link);
        struct refusal refusal = recheck(exchange, reloaded, now);
        if (!refusal.code && keys_changed && exchange->needles && exchange->upstream &&
            !exchange_update_needles(exchange))
            refusal = OUT_OF_MEMORY;
        if (refusal.code) {
            exchange_stop(exchange, refusal, END_CUT);
            cut++;
        }
    }
    return cut;
}

static void check_waits(struct exchange *exchange, const struct settings *settings, millis now)
{
    struct refusal unanswered = REFUSE(APPROVAL_TIMEOUT, "no one approved it in time");
    if (exchange->step == STEP_ASKING && now - exchange->progressed >= settings->ask_timeout &&
        control_task_abandon(exchange->control_task, unanswered))
        exchange_stop(exchange, unanswered, END_TIMEOUT);
    if (exchange->step == STEP_BRIEFING && now - exchange->progressed >= settings->ask_timeout)
        exchange_stop(exchange,
                      REFUSE(TOO_MANY_WAITING, "this sandbox has too many large requests for a person"),
                      END_CUT);
    if (exchange_can_skip_marking(exchange) && now - exchange->progressed >= MARKING_PATIENCE) {
        exchange_stop_awaiting(exchange);
        exchange_proceed(exchange);
    }
    if (exchange->step == STEP_DISCARDING)
        exchange_reply(exchange);
    if (exchange->step == STEP_RESOLVING && now - exchange->progressed >= settings->connect_timeout)
        exchange_stop(exchange, REFUSE(DNS_FAILED, "the name server did not answer in time"),
                      END_UPSTREAM_FAILED);
    struct refusal unstored = REFUSE(STORE_UNAVAILABLE, "the store did not answer in time");
    if (exchange->step == STEP_STORING && now - exchange->progressed >= settings->connect_timeout &&
        (!exchange->control_task || control_task_abandon(exchange->control_task, unstored)))
        exchange_stop(exchange, unstored, END_CUT);
    if (exchange->step == STEP_FETCHING && now - exchange->progressed >= settings->idle_timeout)
        exchange_stop(exchange, UNAVAILABLE, END_TIMEOUT);
    if (exchange->step == STEP_DIALLING && !exchange->dial &&
        now - exchange->progressed >= settings->idle_timeout)
        exchange_stop(exchange, REFUSE(OVERLOADED, "it waited too long for a connection to the origin"),
                      END_TIMEOUT);
}

static void check_progress(struct exchange *exchange, millis now)
{
    const struct settings *settings = gateway_settings(exchange->gateway);
    check_waits(exchange, settings, now);
    struct downstream *down = exchange->downstream;
    struct upstream *up = exchange->upstream;
    if (exchange->step != STEP_HOLDING && exchange->step != STEP_FORWARDING &&
        exchange->step != STEP_DISCARDING && exchange->step != STEP_DELIVERING)
        return;

    if (down->ops->made_progress(down) || (up && up->ops->made_progress(up)))
        exchange->progressed = now;
    /* Nobody reads the answer to an own request until it has ended, so that may not take for ever. */
    millis patience = caller_is_keygate(exchange->caller)
                          ? settings->connect_timeout + settings->header_timeout
                          : settings->idle_timeout;
    if (now - (exchange->caller->own_request ? exchange->started : exchange->progressed) < patience)
        return;
    bool client_is_late = exchange->step == STEP_DELIVERING || exchange->response_stalled ||
                          (!exchange->request_received && !exchange->request_stalled);
    exchange_stop(exchange,
                  client_is_late ? REFUSE(TIMEOUT, "the client stopped sending or reading")
                                 : REFUSE(UPSTREAM_TIMEOUT, "the origin was silent for too long"),
                  END_TIMEOUT);
}

void exchanges_tick(struct gateway *gateway, millis now)
{
    LIST_EACH(link, &gateway->exchanges)
        check_progress(CONTAINER_OF(link, struct exchange, link), now);
}
