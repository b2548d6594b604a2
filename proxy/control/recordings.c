#include "keygate/control/recordings.h"

#include "keygate/os/clock.h"

enum { KEPT_EACH = 256 * 1024 * 1024, COST_OF_ENTRY = 4 * 1024 };

bool recordings_reserve(struct sandbox *sandbox, size_t bytes, size_t most)
{
    if (atomic_fetch_add(&sandbox->taped_bytes, bytes) + bytes <= most)
        return true;
    recordings_unreserve(sandbox, bytes);
    return false;
}

void recordings_unreserve(struct sandbox *sandbox, size_t bytes)
{
    sandbox->taped_bytes -= bytes;
}

void recordings_add(struct state *state, struct sandbox *sandbox, struct buffer *entry, size_t most)
{
    /* Refusals are recorded by default, and the store is usually on the log's disk. */
    bool is_dropped = entry->failed || log_share_is_overdrawn(&state->log_space, &sandbox->log_share);
    struct errand *errand = is_dropped ? NULL : errand_new(sizeof *errand, NULL, sandbox);
    if (errand && recordings_reserve(sandbox, entry->len + COST_OF_ENTRY, most)) {
        log_space_charge(&state->log_space, &sandbox->log_share, entry->len);
        errand->text = *entry;
        desk_post(&state->desk, TRAY_RECORDINGS, errand);
    } else {
        sandbox->dropped_recordings++;
        buffer_free(entry);
    }
    errand_release(errand);
}

void recordings_save(struct control *control)
{
    struct list batch = { 0 };
    if (!fleet_may_write(control))
        return; /* they wait, within each sandbox's room */
    for (struct errand *errand; (errand = desk_take(&control->state.desk, TRAY_RECORDINGS));)
        list_append(&batch, &errand->link);
    if (batch.count == 0)
        return;

    store_begin(control->store);
    LIST_EACH(link, &batch) {
        const struct errand *errand = CONTAINER_OF(link, struct errand, link);
        struct sandbox *sandbox = errand->sandbox;
        uint64_t dropped = atomic_exchange(&sandbox->dropped_recordings, 0);
        store_add_recording(control->store, sandbox->record.id, dropped, clock_wall(),
                            buffer_slice(&errand->text));
        sandbox->recordings_at_stake += dropped + 1;
        sandbox->needs_trim = true;
    }
    LIST_EACH(link, &batch) {
        struct sandbox *sandbox = CONTAINER_OF(link, struct errand, link)->sandbox;
        if (sandbox->needs_trim)
            store_trim_recordings(control->store, sandbox->record.id, KEPT_EACH);
        sandbox->needs_trim = false;
    }
    struct error error;
    bool ok = control_commit(control, &error);
    for (struct link *link; (link = list_pop(&batch));) {
        struct errand *errand = CONTAINER_OF(link, struct errand, link);
        errand->sandbox->dropped_recordings += ok ? 0 : errand->sandbox->recordings_at_stake;
        errand->sandbox->recordings_at_stake = 0;
        recordings_unreserve(errand->sandbox, errand->text.len + COST_OF_ENTRY);
        errand_release(errand);
    }
}
