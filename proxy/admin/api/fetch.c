/*
 * One GET or HEAD for `keygate allow`, which asks a package registry where its files are. The server sends
 * it, so that it goes the way that a sandbox's request would: by the policy's pins, name servers, parent and
 * roots.
 */
#include "handlers.h"

#include "keygate/http/packed_request.h"

static void on_returned(struct control *control, struct control_task *control_task)
{
    (void)control;
    control_task_finish(control_task, control_task->refusal);
}

static bool start(struct call *call)
{
    struct control *control = call->control;
    const char *method = input_text(call, "method");
    if (!method || (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "the method is GET or HEAD");
    if (!control->workers)
        return CHANGE_FAIL(&call->change, CHANGE_REFUSED, "only a running server fetches");
    struct own_request *fetch = control_task_new(sizeof *fetch, on_returned, call->state->own);
    if (!fetch)
        return CHANGE_FAIL(&call->change, CHANGE_FAILED, "out of memory");
    if (!packed_request_write_own(method, input_bytes(call, "url"), (struct fields){ 0 }, SLICE(""),
                                  &fetch->control_task.packed_request)) {
        control_task_release(&fetch->control_task);
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "the URL is not one that a request can have");
    }
    control_task_release(control->fetch ? &control->fetch->control_task : NULL);
    control->fetch = fetch;
    control_send_own_request(control, fetch);
    return true;
}

/* With a URL it starts a fetch, in place of any other. With none it tells how the last one stands. */
bool handle_fetch(struct call *call)
{
    if (input_text(call, "url") && !start(call))
        return false;
    const struct own_request *fetch = call->control->fetch;
    if (!fetch)
        return CHANGE_FAIL(&call->change, CHANGE_NOT_FOUND, "no fetch has been started");
    output(call, "done", json_boolean(fetch->control_task.state == CONTROL_TASK_DONE));
    if (fetch->control_task.state != CONTROL_TASK_DONE)
        return true;
    if (fetch->control_task.refusal.code)
        return CHANGE_FAIL(&call->change, CHANGE_REFUSED, "%s", fetch->control_task.refusal.cause);
    output(call, "status", json_integer(fetch->status));
    output(call, "location", view_text(slice_of(fetch->location)));
    output(call, "body", view_text(buffer_slice(&fetch->control_task.packed_request)));
    output(call, "address",
           fetch->address.port ? json_string(ip_format(&fetch->address.ip).text) : json_null());
    return true;
}
