/*
 * Sending a queued request. It is stored as `sending` before a worker gets it, and only proof that nothing
 * reached the origin lets it wait again. So it is sent at most once, whatever stops in between.
 */
#include "inbox_internal.h"

#include "keygate/brief/brief.h"
#include "keygate/control/standing.h"
#include "keygate/http/parcel.h"
#include "keygate/inspect/answer.h"
#include "keygate/inspect/method_field.h"
#include "keygate/os/clock.h"
#include "keygate/policy/diagnosis.h"

#include <stdlib.h>

static bool apply_edit(struct dispatch *dispatch, size_t limit, struct slice edit, struct error *error)
{
    struct buffer text = { .cap = SIZE_MAX }, edited = text, parcel = text;
    struct slice body;
    struct request *request = parcel_read(buffer_slice(&dispatch->errand.parcel), &body);
    if (!request)
        return FAIL(error, "the stored request cannot be read");
    dispatch->is_edited =
        !(brief_editable(request, body, limit, &text) && slice_equal(buffer_slice(&text), edit)) &&
        !slice_equal(body, edit);
    bool ok = !dispatch->is_edited || brief_apply_edit(request, body, limit, edit, &edited, error);
    if (ok && dispatch->is_edited) {
        fields_remove(&request->fields, field_describes_content);
        parcel_write(request, buffer_slice(&edited), &parcel);
        buffer_free(&dispatch->errand.parcel);
        dispatch->errand.parcel = parcel;
        ok = (edited.len <= limit || FAIL(error, "the edited body is larger than max_inspect")) &&
             ((!edited.failed && !parcel.failed) || FAIL(error, "out of memory"));
    }
    buffer_free(&text);
    buffer_free(&edited);
    free(request);
    return ok;
}

/* The worker decides again. This lets a person hear of a refusal with the item still waiting. */
static struct refusal foresee(const struct state *state, struct dispatch *dispatch, struct buffer *finding)
{
    const struct sandbox *sandbox = dispatch->errand.sandbox;
    struct slice body;
    struct request *request = parcel_read(buffer_slice(&dispatch->errand.parcel), &body);
    if (!request)
        return REFUSE(BAD_REQUEST, "the stored request cannot be read");
    struct inspection inspection = inspection_start(request, state->policy->settings.max_inspect);
    inspection_receive(&inspection, body, true);
    struct facts facts = { .now = clock_wall(),
                           .standing = standing_of_drafts(state, sandbox),
                           .ceiling = sandbox->record.ceiling,
                           .values = sandbox->record.values,
                           .marks = sandbox->marks,
                           .approval = APPROVAL_WHOLE,
                           .body = &inspection };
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
    if (!refusal.code && dispatch->is_edited) {
        json_t *brief = brief_new(verdict.rule, verdict.effect, request, body, inspection.limit);
        json_object_set_new(brief, "body_bytes", json_integer((json_int_t)body.len));
        view_dump(brief, JSON_COMPACT, &dispatch->errand.text);
        json_decref(brief);
    }
    inspection_free(&inspection);
    free(request);
    return refusal;
}

static void store_outcome(struct control *control, struct item *item, const struct dispatch *dispatch)
{
    const struct errand *errand = &dispatch->errand;
    struct item_record record = item->record;
    struct buffer note = { 0 }, response = { 0 };
    record.status = dispatch->status;
    record.state = dispatch->status != 0        ? ITEM_SENT
                   : dispatch->may_have_arrived ? ITEM_UNKNOWN
                                                : ITEM_WAITING;
    if (errand->refusal.code)
        buffer_printf(&note, "%s%s (%s)", record.state == ITEM_WAITING ? "approved, but not sent: " : "",
                      errand->refusal.cause, refusal_kind(errand->refusal.code)->code);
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
            answer_write_failure(buffer_slice(&errand->parcel), &note);
        json_t *view = json_pack("{si}", "status", dispatch->status);
        inbox_set_body(view, buffer_slice(&errand->parcel), dispatch->is_cut);
        view_dump(view, JSON_COMPACT, &response);
        json_decref(view);
    }
    struct error error;
    store_begin(control->store);
    item_put(control, &record, buffer_slice(&note));
    store_put_part(control->store, record.id.text, PART_RESPONSE,
                   response.failed ? SLICE("") : buffer_slice(&response));
    item->is_dispatched = false;
    if (control_commit(control, &error))
        item_adopt(control, item, &record);
    buffer_free(&note);
    buffer_free(&response);
}

static void on_returned(struct control *control, struct errand *errand)
{
    store_outcome(control, inbox_find(control, errand->id.text),
                  CONTAINER_OF(errand, struct dispatch, errand));
    errand_release(errand);
}

static bool fill(struct control *control, struct change *change, struct dispatch *dispatch, struct slice edit)
{
    struct errand *errand = &dispatch->errand;
    if (!store_get_part(control->store, errand->id.text, PART_REQUEST, &errand->parcel, &change->error))
        return CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was sent", change->error.text);
    if (edit.ptr && !apply_edit(dispatch, control->state.policy->settings.max_inspect, edit, &change->error))
        return CHANGE_FAIL(change, CHANGE_INVALID, "%s; nothing was sent, and it still waits",
                           change->error.text);
    struct buffer finding = { 0 };
    struct refusal refusal = foresee(&control->state, dispatch, &finding);
    state_mask_keys(&control->state, finding.data, finding.len);
    bool ok = !refusal.code || CHANGE_FAIL(change, CHANGE_REFUSED,
                                           "%s is refused: %s (%s). Nothing was sent, and it still waits%s%s",
                                           dispatch->is_edited ? "the edited request" : "the request",
                                           refusal.cause, refusal_kind(refusal.code)->code,
                                           finding.len > 0 ? ". " : "", buffer_string(&finding));
    buffer_free(&finding);
    return ok;
}

struct dispatch *draft_prepare(struct control *control, struct change *change, const struct item *item,
                               struct slice edit)
{
    struct dispatch *dispatch = errand_new(sizeof *dispatch, on_returned, item->sandbox);
    if (!dispatch) {
        (void)CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
        return NULL;
    }
    dispatch->errand.id = item->record.id;
    if (fill(control, change, dispatch, edit))
        return dispatch;
    errand_release(&dispatch->errand);
    return NULL;
}
