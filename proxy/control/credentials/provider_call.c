/* keygate's own calls to a provider's token endpoints. A worker sends them as it would a sandbox's. */
#include "supply_internal.h"

#include "keygate/base/view.h"

void *provider_call_new(struct control *control, size_t size, const char *credential,
                        void (*returned)(struct control *, struct errand *))
{
    struct dispatch *call = errand_new(size, returned, control->state.own);
    if (call && slice_to_string(slice_of(credential), call->credential, NAME_SIZE))
        return call;
    errand_release(call ? &call->errand : NULL);
    return NULL;
}

void provider_call_send(struct control *control, struct dispatch *call, bool is_written)
{
    if (is_written) {
        control_dispatch(control, call);
    } else {
        call->errand.refusal = REFUSE(OVERLOADED, "the request could not be written");
        desk_post(&control->state.desk, TRAY_ERRANDS, &call->errand);
    }
    errand_release(&call->errand);
}

bool provider_call_answer(const struct dispatch *call, json_t **answer, struct error *error)
{
    const struct errand *errand = &call->errand;
    *answer = NULL;
    if (errand->refusal.code)
        return FAIL(error, "the call to the provider failed: %s (%s)", errand->refusal.cause,
                    refusal_kind(errand->refusal.code)->code);
    if (call->is_cut)
        return FAIL(error, "the provider's answer is too large, or cannot be decoded");
    *answer = view_parse(buffer_slice(&errand->parcel), 0, NULL);
    return true;
}
