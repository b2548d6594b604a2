/* keygate's own calls to a provider's token endpoints. A worker sends them as it would a sandbox's. */
#include "fetcher_internal.h"

#include "keygate/base/view.h"

void *provider_call_new(struct control *control, size_t size, const char *credential,
                        void (*returned)(struct control *, struct control_task *))
{
    struct own_request *call = control_task_new(size, returned, control->state.own);
    if (call && slice_to_string(slice_of(credential), call->credential, NAME_SIZE))
        return call;
    control_task_release(call ? &call->control_task : NULL);
    return NULL;
}

void provider_call_send(struct control *control, struct own_request *call, bool is_written)
{
    if (is_written) {
        control_send_own_request(control, call);
    } else {
        call->control_task.refusal = REFUSE(OVERLOADED, "the request could not be written");
        task_queues_post(&control->state.task_queues, QUEUE_CONTROL_TASKS, &call->control_task);
    }
    control_task_release(&call->control_task);
}

bool provider_call_answer(const struct own_request *call, json_t **answer, struct error *error)
{
    const struct control_task *control_task = &call->control_task;
    *answer = NULL;
    if (control_task->refusal.code)
        return FAIL(error, "the call to the provider failed: %s (%s)", control_task->refusal.cause,
                    refusal_kind(control_task->refusal.code)->code);
    if (call->is_cut)
        return FAIL(error, "the provider's answer is too large, or cannot be decoded");
    *answer = view_parse(buffer_slice(&control_task->packed_request), 0, NULL);
    return true;
}
