/*
 * One GET or HEAD for `keygate allow`, which asks a package registry where its files are. The server sends
 * it, so that it goes the way that a sandbox's request would: by the policy's pins, name servers, parent and
 * roots.
 */
#include "handlers.h"

#include "keygate/http/parcel.h"

static void on_returned(struct control *control, struct errand *errand)
{
    (void)control;
    errand_finish(errand, errand->refusal);
}

static bool start(struct call *call)
{
    struct control *control = call->control;
    const char *method = input_text(call, "method");
    if (!method || (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "the method is GET or HEAD");
    if (!control->crew)
        return CHANGE_FAIL(&call->change, CHANGE_REFUSED, "only a running server fetches");
    struct dispatch *fetch = errand_new(sizeof *fetch, on_returned, call->state->own);
    if (!fetch)
        return CHANGE_FAIL(&call->change, CHANGE_FAILED, "out of memory");
    if (!parcel_write_own(method, input_bytes(call, "url"), (struct fields){ 0 }, SLICE(""),
                          &fetch->errand.parcel)) {
        errand_release(&fetch->errand);
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "the URL is not one that a request can have");
    }
    errand_release(control->fetch ? &control->fetch->errand : NULL);
    control->fetch = fetch;
    control_dispatch(control, fetch);
    return true;
}

/* With a URL it starts a fetch, in place of any other. With none it tells how the last one stands. */
bool handle_fetch(struct call *call)
{
    if (input_text(call, "url") && !start(call))
        return false;
    const struct dispatch *fetch = call->control->fetch;
    if (!fetch)
        return CHANGE_FAIL(&call->change, CHANGE_NOT_FOUND, "no fetch has been started");
    output(call, "done", json_boolean(fetch->errand.state == ERRAND_DONE));
    if (fetch->errand.state != ERRAND_DONE)
        return true;
    if (fetch->errand.refusal.code)
        return CHANGE_FAIL(&call->change, CHANGE_REFUSED, "%s", fetch->errand.refusal.cause);
    output(call, "status", json_integer(fetch->status));
    output(call, "location", view_text(slice_of(fetch->location)));
    output(call, "body", view_text(buffer_slice(&fetch->errand.parcel)));
    output(call, "address",
           fetch->address.port ? json_string(ip_format(&fetch->address.ip).text) : json_null());
    return true;
}
