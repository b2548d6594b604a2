#include "approval.h"

#include "body_job.h"
#include "gateway/filter/recording.h"
#include "gateway/filter/request_scan.h"

#include "keygate/brief/brief.h"
#include "keygate/control/inbox.h"
#include "keygate/control/marks.h"
#include "keygate/http/coding.h"
#include "keygate/http/packed_request.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

enum { INFLATION_MAX = 20, INFLATED_AT_LEAST = 1024 * 1024 };

/* Writes the parts of an approval request that take a reading of the whole body. */
struct briefing_job {
    struct body_job job;
    struct verdict verdict;
    struct digest seed; /* the sandbox's */
    json_t *summary;
    struct approval_request *approval_request; /* until the exchange takes it */
    bool can_be_stored;
};

/* Clients change these from one try to the next. */
static bool differs_on_retry(struct slice name)
{
    static const char *const parts[] = {
        "retry", "attempt", "trace", "request-id", "invocation-id", "timeout"
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (slice_has_nocase(name, slice_of(parts[i])))
            return true;
    }
    return slice_equal_nocase(name, SLICE("date")) || slice_equal_nocase(name, SLICE("baggage")) ||
           slice_equal_nocase(name, SLICE("amz-sdk-request"));
}

static bool write_likeness(const struct briefing_job *briefing, struct digest *likeness)
{
    const struct request *request = briefing->job.request;
    const struct digest *key = &briefing->seed;
    struct buffer text = { 0 };
    *likeness = hmac(key, "body", buffer_slice(&briefing->job.body));
    buffer_add(&text, digest_slice(likeness));
    buffer_add(&text, request->method);
    request_write_url(request, &text);
    for (size_t i = 0; i < request->fields.count; i++) {
        struct field field = request->fields.items[i];
        if (!differs_on_retry(field.name))
            buffer_printf(&text, "\n%.*s:%.*s", SLICE_ARG(field.name), SLICE_ARG(field.value));
    }
    *likeness = hmac(key, "likeness", buffer_slice(&text));
    bool ok = !text.failed;
    buffer_free(&text);
    return ok;
}

static json_t *view_marks(const struct sandbox *sandbox)
{
    json_t *marks = json_array();
    for (unsigned each = EXPOSES_PRIVATE; each <= EXPOSES_UNTRUSTED; each <<= 1) {
        const struct mark *mark = sandbox_mark(sandbox, each);
        if (mark)
            json_array_append_new(marks,
                                  json_pack("{ss ss so so}", "exposes", exposure_name(each), "id",
                                            mark->id.text, "request", view_text(slice_of(mark->request)),
                                            "time", view_time(mark->time)));
    }
    return marks;
}

/* The rule's own words, and what has been found. */
static json_t *view_reason(const struct exchange *exchange)
{
    const struct rule *rule = exchange->verdict.rule;
    const struct found_secret *secret = request_scan_secret(exchange);
    struct buffer text = { 0 };
    if (secret)
        found_secret_write(secret, &text);
    if (rule && rule->reason)
        buffer_printf(&text, "%s%s", secret ? " " : "", rule->reason);
    json_t *view = text.len > 0 ? view_text(buffer_slice(&text)) : json_null();
    buffer_free(&text);
    return view;
}

static json_t *build_summary(const struct exchange *exchange)
{
    const struct request *request = exchange->request;
    const struct verdict *verdict = &exchange->verdict;
    const struct rule *rule = verdict->rule;
    struct buffer url = { 0 }, subject = { 0 };
    request_write_url(request, &url);
    describe_request(exchange, &subject);
    json_t *credentials = json_array();
    for (size_t i = 0; i < exchange->plan.swap.count; i++)
        json_array_append_new(credentials, json_string(exchange->plan.swap.credentials[i]));
    json_t *summary =
        json_pack("{so so so ss ss? so ss ss so sI so}", "method", view_text(request->method), "url",
                  view_text(buffer_slice(&url)), "subject", view_text(buffer_slice(&subject)), "profile",
                  exchange->sandbox->record.profile, "rule", rule ? rule->name : NULL, "reason",
                  view_reason(exchange), "scope", scope_of(rule, request->method, &request->origin).text,
                  "effect", effect_name(verdict->effect), "credentials", credentials, "body_bytes",
                  (json_int_t)exchange->body.held.len, "trifecta",
                  verdict->in_trifecta ? view_marks(exchange->sandbox) : json_null());
    buffer_free(&url);
    buffer_free(&subject);
    return summary;
}

/* NULL if there is no memory. */
static json_t *view_summary(const struct exchange *exchange)
{
    json_t *summary;
    if (HAD_MEMORY_FOR(summary = build_summary(exchange)))
        return summary;
    json_decref(summary);
    return NULL;
}

static bool can_be_read_back(struct slice packed_request)
{
    struct slice body;
    struct request *request = packed_request_read(packed_request, &body);
    free(request);
    return request != NULL;
}

/* The body is masked first, since a brief may cut a secret short, and it would then have no known shape. */
static json_t *view_brief(const struct briefing_job *briefing, size_t limit)
{
    const struct body_job *job = &briefing->job;
    struct buffer body = { .cap = SIZE_MAX, .sensitive = true };
    buffer_add(&body, buffer_slice(&job->body));
    if (coding_of(job->request->fields, SLICE("content-encoding")) == CODING_IDENTITY)
        shapes_mask(&job->policy->shapes, body.data, body.len);
    json_t *brief = body.failed ? NULL
                                : brief_new(briefing->verdict.rule, briefing->verdict.effect, job->request,
                                            buffer_slice(&body), limit);
    buffer_free(&body);
    return brief;
}

static void write_approval_request(struct body_job *job)
{
    struct briefing_job *briefing = CONTAINER_OF(job, struct briefing_job, job);
    struct approval_request *approval_request = briefing->approval_request;
    struct control_task *control_task = &approval_request->control_task;
    struct slice body = buffer_slice(&job->body);
    packed_request_write(job->request, body, &control_task->packed_request);
    briefing->can_be_stored =
        control_task->packed_request.failed || can_be_read_back(buffer_slice(&control_task->packed_request));

    size_t limit = size_min(job->policy->settings.max_inspect, INFLATED_AT_LEAST + INFLATION_MAX * body.len);
    json_t *brief = view_brief(briefing, limit);
    control_task->text.failed |= json_object_update_new(briefing->summary, brief) != 0;
    view_dump(briefing->summary, JSON_COMPACT, &control_task->text);
    shapes_mask(&job->policy->shapes, control_task->text.data, control_task->text.len);
    control_task->text.failed |=
        approval_request->is_queued && !write_likeness(briefing, &approval_request->likeness);
}

static enum step file_approval_request(struct exchange *exchange, struct body_job *job)
{
    struct briefing_job *briefing = CONTAINER_OF(job, struct briefing_job, job);
    struct approval_request *approval_request = briefing->approval_request;
    if (job->policy != exchange->gateway->state->policy)
        return exchange_refuse(exchange, POLICY_CHANGED);
    if (!briefing->can_be_stored)
        return exchange_refuse(exchange, REFUSE(HEAD_TOO_LARGE, "its head is too large to be stored"));
    briefing->approval_request = NULL;
    allowance_reduce(exchange, 0); /* the inbox has a limit of its own */
    return await_task(exchange, &approval_request->control_task,
                      approval_request->is_queued ? STEP_QUEUE : STEP_ASK);
}

static void briefing_free(struct body_job *job)
{
    struct briefing_job *briefing = CONTAINER_OF(job, struct briefing_job, job);
    json_decref(briefing->summary);
    control_task_release(briefing->approval_request ? &briefing->approval_request->control_task : NULL);
    explicit_bzero(&briefing->seed, sizeof briefing->seed);
}

enum step step_brief(struct exchange *exchange)
{
    static const struct body_job_kind kind = { sizeof(struct briefing_job), write_approval_request,
                                               file_approval_request, briefing_free };
    if (!decision_needs_person(exchange->verdict.decision))
        return exchange_refuse(exchange, POLICY_CHANGED);
    struct briefing_job *briefing = body_job_new(exchange, &kind);
    if (!briefing)
        return exchange_refuse(exchange, OUT_OF_MEMORY);
    briefing->verdict = exchange->verdict;
    briefing->seed = exchange->sandbox->identity.seed;
    briefing->summary = view_summary(exchange);
    briefing->approval_request = approval_request_new(exchange->sandbox);
    briefing->job.is_incomplete = !briefing->summary || !briefing->approval_request;
    if (briefing->approval_request) {
        briefing->approval_request->control_task.id = exchange->id;
        briefing->approval_request->is_queued = exchange->verdict.decision == DECISION_QUEUE;
    }
    enum step next = body_job_start(&briefing->job);
    if (next == STEP_WAIT)
        exchange->downstream->ops->resume(exchange->downstream); /* so that it sees what it now waits for */
    return next;
}

bool exchange_waits_for_person(const struct exchange *exchange)
{
    return exchange->progress.step == STEP_BRIEF || exchange->progress.step == STEP_ASK;
}

enum step step_refer(struct exchange *exchange)
{
    /* Only the trifecta holds back what has been approved, and an item cannot wait twice. */
    struct refusal refusal = exchange->approval.given ? IN_TRIFECTA : charge_quote(exchange);
    if (refusal.code)
        return exchange_refuse(exchange, refusal);
    bool is_seen_whole = !exchange->request->wants_websocket || exchange->verdict.in_trifecta;
    exchange->approval.sought = is_seen_whole ? APPROVAL_WHOLE : APPROVAL_TO_OPEN;
    clearance_drop_grant(exchange);
    recording_start(exchange, true);
    return STEP_LOG;
}

enum step after_queueing(struct exchange *exchange, struct control_task *done)
{
    struct refusal refusal = done->refusal.code ? done->refusal : REFUSE(QUEUED, "a person must approve it");
    exchange->approval.item = done->id;
    return exchange_stop(exchange, refusal, END_COMPLETE);
}

enum step after_asking(struct exchange *exchange, struct control_task *done)
{
    if (done->refusal.code) {
        buffer_add(&exchange->approval.rejection, buffer_slice(&done->text));
        return exchange_refuse(exchange, done->refusal);
    }
    const struct approval_request *approved = CONTAINER_OF(done, struct approval_request, control_task);
    approval_take(exchange, exchange->approval.sought, approved->approver);

    /* It is decided, planned, routed and logged afresh. */
    log_start_over(exchange);
    recording_discard(exchange);
    plan_drop(exchange);
    destination_forget(exchange);
    return STEP_DECIDE;
}

void approval_take(struct exchange *exchange, enum approval given, const char approver[ACTOR_SIZE])
{
    exchange->approval.sought = APPROVAL_NONE;
    exchange->approval.given = given;
    memcpy(exchange->approval.approver, approver, ACTOR_SIZE);
}

void approval_free(struct exchange *exchange)
{
    buffer_free(&exchange->approval.rejection);
}
