/* har */
#include "handlers.h"

#include "keygate/control/recordings.h"

#include <inttypes.h>

bool handle_sandbox_har(struct call *call)
{
    struct sandbox *sandbox;
    struct recording_page page = { 0 };
    if (!require_sandbox(call, call->name, &sandbox))
        return false;
    if (input_text(call, "after") && !slice_to_number(input_bytes(call, "after"), INT64_MAX, &page.after))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "'after' is not one that an earlier page gave");
    /* A worker may be just about to leave the entry of a response that its client already has. */
    workers_suspend(call->control->workers);
    workers_resume(call->control->workers);
    fleet_lock(call->control);
    recordings_save(call->control);
    fleet_unlock(call->control);

    bool ok = store_get_recordings(call->control->store, sandbox->record.id, &page, &call->change.error);
    json_t *entries = json_array();
    for (struct slice rest = buffer_slice(&page.entries); ok && rest.len > 0;) {
        struct slice entry = slice_next(&rest, '\n');
        ok = json_array_append_new(entries, view_parse(entry, JSON_ALLOW_NUL, NULL)) == 0 ||
             FAIL(&call->change.error, "out of memory");
    }
    output(call, "entries", entries);
    output(call, "after", page.has_more ? json_sprintf("%" PRIu64, page.after) : json_null());
    page.dropped += sandbox->recordings.dropped;
    output(call, "dropped", json_integer((json_int_t)page.dropped));
    buffer_free(&page.entries);
    call->change.result = ok ? CHANGE_DONE : CHANGE_FAILED;
    return ok;
}
