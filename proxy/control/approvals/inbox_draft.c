/*
 * Sending a queued request. It is stored as `sending` before a worker gets it, and only proof that nothing
 * reached the origin lets it wait again. So it is sent at most once, whatever stops in between.
 */
#include "inbox_internal.h"

#include "keygate/brief/brief.h"
#include "keygate/control/facts.h"
#include "keygate/control/standing.h"
#include "keygate/http/packed_request.h"
#include "keygate/inspect/answer.h"
#include "keygate/inspect/method_field.h"
#include "keygate/os/clock.h"
#include "keygate/policy/diagnosis.h"

#include <stdlib.h>

static bool apply_edit(struct own_request *own_request, size_t limit, struct slice edit, struct error *error)
{
    struct buffer text = { .cap = SIZE_MAX }, edited = text, packed_request = text;
    struct slice body;
    struct request *request =
        packed_request_read(buffer_slice(&own_request->control_task.packed_request), &body);
    if (!request)
        return FAIL(error, "the stored request cannot be read");
    own_request->is_edited =
        !(brief_editable(request, body, limit, &text) && slice_equal(buffer_slice(&text), edit)) &&
        !slice_equal(body, edit);
    bool ok = !own_request->is_edited || brief_apply_edit(request, body, limit, edit, &edited, error);
    if (ok && own_request->is_edited) {
        fields_remove(&request->fields, field_describes_content);
        packed_request_write(request, buffer_slice(&edited), &packed_request);
        buffer_free(&own_request->control_task.packed_request);
        own_request->control_task.packed_request = packed_request;
        ok = (edited.len <= limit || FAIL(error, "the edited body is larger than max_inspect")) &&
             ((!edited.failed && !packed_request.failed) || FAIL(error, "out of memory"));
    }
    buffer_free(&text);
    buffer_free(&edited);
    free(request);
    return ok;
}

/*
 * Decides the request early, so that a person hears of a refusal while the item still waits. The worker
 * decides again.
 */
static struct refusal foresee(const struct state *state, struct own_request *own_request,
                              struct buffer *finding)
{
    const struct sandbox *sandbox = own_request->control_task.sandbox;
    struct slice body;
    struct request *request =
        packed_request_read(buffer_slice(&own_request->control_task.packed_request), &body);
    if (!request)
        return REFUSE(BAD_REQUEST, "the stored request cannot be read");
    struct inspection inspection = inspection_start(request, state->policy->settings.max_inspect);
    inspection_receive(&inspection, body, true);
    struct facts facts = facts_gather(sandbox, standing_of_drafts(state, sandbox), clock_wall());
    facts.approval = APPROVAL_WHOLE;
    facts.body = &inspection;
    const struct profile *profile = policy_profile(state->policy, sandbox->record.profile);
    request->refusal = method_field_read(request, body);
    struct verdict verdict = policy_decide(profile, request, &facts);
    struct diagnosis diagnosis = policy_diagnose(profile, request, &facts, &verdict);
    diagnosis_write(&diagnosis, &sandbox->record.values, finding);
    if (verdict.rule && verdict.rule->reason && verdict.refusal.code == REFUSAL_DENIED)
        buffer_printf(finding, "%sThe rule says: %s.", finding->len > 0 ? " " : "", verdict.rule->reason);
    struct refusal refusal = verdict.decision == DECISION_MOCK ? NOW_MOCKED : verdict.refusal;
    if (!refusal.code && !verdict.awaits_address)
        refusal = standing_of_swap(state, sandbox, request, body, &verdict, clock_wall());
    if (!refusal.code && own_request->is_edited) {
        json_t *brief = brief_new(verdict.rule, verdict.effect, request, body, inspection.limit);
        json_object_set_new(brief, "body_bytes", json_integer((json_int_t)body.len));
        view_dump(brief, JSON_COMPACT, &own_request->control_task.text);
        json_decref(brief);
    }
    inspection_free(&inspection);
    free(request);
    return refusal;
}

static void store_outcome(struct control *control, struct item *item, const struct own_request *own_request)
{
    const struct control_task *control_task = &own_request->control_task;
    struct item_record record = item->record;
    struct buffer note = { 0 }, response = { 0 };
    record.status = own_request->status;
    record.state = own_request->status != 0        ? ITEM_SENT
                   : own_request->may_have_arrived ? ITEM_UNKNOWN
                                                   : ITEM_WAITING;
    if (control_task->refusal.code)
        buffer_printf(&note, "%s%s (%s)", record.state == ITEM_WAITING ? "approved, but not sent: " : "",
                      control_task->refusal.cause, refusal_kind(control_task->refusal.code)->code);
    if (record.state == ITEM_WAITING) {
        if (item_end_grant(control, item))
            buffer_add_text(&note, "; its grant was revoked");
        if (record.is_edited)
            buffer_add_text(&note, "; the edit was dropped, and what waits is the agent's original");
        record.decided = 0;
        record.decided_by[0] = '\0';
        record.is_edited = false;
    } else if (record.state == ITEM_SENT) {
        if (note.len == 0)
            answer_write_failure(buffer_slice(&control_task->packed_request), &note);
        json_t *view = json_pack("{si}", "status", own_request->status);
        inbox_set_body(view, buffer_slice(&control_task->packed_request), own_request->is_cut);
        view_dump(view, JSON_COMPACT, &response);
        json_decref(view);
    }
    struct error error;
    store_begin(control->store);
    item_put(control, item, &record, buffer_slice(&note));
    store_put_part(control->store, record.id.text, PART_RESPONSE,
                   response.failed ? SLICE("") : buffer_slice(&response));
    item->is_own_request = false;
    if (control_commit(control, &error))
        item_adopt(control, item, &record);
    buffer_free(&note);
    buffer_free(&response);
}

static void on_returned(struct control *control, struct control_task *control_task)
{
    store_outcome(control, inbox_find(control, control_task->id.text),
                  CONTAINER_OF(control_task, struct own_request, control_task));
    control_task_release(control_task);
}

static bool fill(struct control *control, struct change *change, struct own_request *own_request,
                 struct slice edit)
{
    struct control_task *control_task = &own_request->control_task;
    if (!store_get_part(control->store, control_task->id.text, PART_REQUEST, &control_task->packed_request,
                        &change->error))
        return CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was sent", change->error.text);
    if (edit.ptr &&
        !apply_edit(own_request, control->state.policy->settings.max_inspect, edit, &change->error))
        return CHANGE_FAIL(change, CHANGE_INVALID, "%s; nothing was sent, and it still waits",
                           change->error.text);
    struct buffer finding = { 0 };
    struct refusal refusal = foresee(&control->state, own_request, &finding);
    state_mask_keys(&control->state, NO_OWNER, finding.data, finding.len);
    bool ok = !refusal.code || CHANGE_FAIL(change, CHANGE_REFUSED,
                                           "%s is refused: %s (%s). Nothing was sent, and it still waits%s%s",
                                           own_request->is_edited ? "the edited request" : "the request",
                                           refusal.cause, refusal_kind(refusal.code)->code,
                                           finding.len > 0 ? ". " : "", buffer_string(&finding));
    buffer_free(&finding);
    return ok;
}

struct own_request *draft_prepare(struct control *control, struct change *change, const struct item *item,
                                  struct slice edit)
{
    struct own_request *own_request = control_task_new(sizeof *own_request, on_returned, item->sandbox);
    if (!own_request) {
        (void)CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
        return NULL;
    }
    own_request->control_task.id = item->record.id;
    if (fill(control, change, own_request, edit))
        return own_request;
    control_task_release(&own_request->control_task);
    return NULL;
}
