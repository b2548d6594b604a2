#include "keygate/control/recordings.h"

#include "keygate/os/clock.h"

enum { KEPT_EACH = 256 * 1024 * 1024, COST_OF_ENTRY = 4 * 1024 };

bool recordings_reserve(struct sandbox *sandbox, size_t bytes, size_t most)
{
    if (atomic_fetch_add(&sandbox->recordings.bytes, bytes) + bytes <= most)
        return true;
    recordings_unreserve(sandbox, bytes);
    return false;
}

void recordings_unreserve(struct sandbox *sandbox, size_t bytes)
{
    sandbox->recordings.bytes -= bytes;
}

void recordings_count_dropped(struct sandbox_recordings *recordings)
{
    recordings->dropped++;
}

void recordings_add(struct state *state, struct sandbox *sandbox, struct buffer *entry, size_t most)
{
    /* Refusals are recorded by default, and the store is usually on the log's disk. */
    bool is_dropped = entry->failed || log_share_is_overdrawn(&state->log_space, &sandbox->log_share);
    struct control_task *control_task =
        is_dropped ? NULL : control_task_new(sizeof *control_task, NULL, sandbox);
    if (control_task && recordings_reserve(sandbox, entry->len + COST_OF_ENTRY, most)) {
        log_space_charge(&state->log_space, &sandbox->log_share, entry->len);
        control_task->text = *entry;
        task_queues_post(&state->task_queues, QUEUE_RECORDINGS, control_task);
    } else {
        sandbox->recordings.dropped++;
        buffer_free(entry);
    }
    control_task_release(control_task);
}

void recordings_save(struct control *control)
{
    struct list batch = { 0 };
    if (!fleet_may_write(control))
        return; /* the entries stay queued, up to each sandbox's limit */
    for (struct control_task *control_task;
         (control_task = task_queues_take(&control->state.task_queues, QUEUE_RECORDINGS));)
        list_append(&batch, &control_task->link);
    if (batch.count == 0)
        return;

    store_begin(control->store);
    LIST_EACH(link, &batch) {
        const struct control_task *control_task = CONTAINER_OF(link, struct control_task, link);
        struct sandbox *sandbox = control_task->sandbox;
        uint64_t dropped = atomic_exchange(&sandbox->recordings.dropped, 0);
        store_add_recording(control->store, sandbox->record.id, dropped, clock_wall(),
                            buffer_slice(&control_task->text));
        sandbox->recordings.at_stake += dropped + 1;
        sandbox->recordings.needs_trim = true;
    }
    LIST_EACH(link, &batch) {
        struct sandbox *sandbox = CONTAINER_OF(link, struct control_task, link)->sandbox;
        if (sandbox->recordings.needs_trim)
            store_trim_recordings(control->store, sandbox->record.id, KEPT_EACH);
        sandbox->recordings.needs_trim = false;
    }
    struct error error;
    bool ok = control_commit(control, &error);
    for (struct link *link; (link = list_pop(&batch));) {
        struct control_task *control_task = CONTAINER_OF(link, struct control_task, link);
        control_task->sandbox->recordings.dropped += ok ? 0 : control_task->sandbox->recordings.at_stake;
        control_task->sandbox->recordings.at_stake = 0;
        recordings_unreserve(control_task->sandbox, control_task->text.len + COST_OF_ENTRY);
        control_task_release(control_task);
    }
}
