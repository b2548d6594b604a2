/* rotate ca and rotate master-key */
#include "handlers.h"

#include "keygate/control/authority.h"

#define DEFAULT_OVERLAP (7 * DAY)

static bool input_overlap(struct call *call, millis *overlap)
{
    bool is_none = slice_equal(input_bytes(call, "overlap"), SLICE("none"));
    *overlap = is_none ? 0 : DEFAULT_OVERLAP;
    return (is_none || input_duration(call, "overlap", overlap)) && require_policy(call);
}

bool handle_ca_rotate(struct call *call)
{
    millis overlap;
    if (!input_overlap(call, &overlap) || !change_ca_rotate(call->control, &call->change, overlap))
        return false;
    output(call, "signs_from", view_time(call->now + overlap));
    return true;
}

bool handle_master_key_rotate(struct call *call)
{
    millis overlap;
    if (!input_overlap(call, &overlap) ||
        !change_master_key_rotate(call->control, &call->change, input_bytes(call, "value"), overlap))
        return false;
    output(call, "old_key_until", view_time(call->now + overlap));
    output(call, "file",
           input_text(call, "value")
               ? json_null()
               : view_text(slice_of(home_file(&call->control->home, HOME_MASTER_KEY).text)));
    return true;
}
