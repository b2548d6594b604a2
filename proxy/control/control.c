#include "commit.h"
#include "revocations.h"
#include "upkeep.h"

#include "keygate/control/authority.h"
#include "keygate/control/captures.h"
#include "keygate/control/inbox.h"
#include "keygate/control/issuers.h"
#include "keygate/control/logins.h"
#include "keygate/control/notify.h"
#include "keygate/control/recordings.h"
#include "keygate/control/remote_runs.h"
#include "keygate/control/tokens.h"
#include "keygate/net/parent.h"
#include "keygate/os/notice.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* Commands, and revocations among them, wait no longer than this for the workers' control tasks. */
#define CONTROL_TASKS_TURN ((millis)20)

struct file_path control_log_path(const struct home *home, const struct policy *policy,
                                  const struct file_path *last)
{
    if (policy && policy->settings.audit)
        return file_path_join("", policy->settings.audit);
    return policy || last->text[0] == '\0' ? home_file(home, HOME_AUDIT) : *last;
}

static bool open_log(struct control *control, bool serving, struct error *error)
{
    struct checkpoint checkpoint;
    struct file_path last;
    if (!store_get_checkpoint(control->store, &checkpoint, &last, error))
        return false;
    control->saved_seq = checkpoint.seq;
    control->log_path = control_log_path(&control->home, control->state.policy, &last);

    /* A command's standard output is its answer, so there the lines go to standard error. */
    bool is_stream = strcmp(control->log_path.text, "stdout") == 0;
    struct digest key = store_audit_key(control->store);
    control->audit = audit_open(is_stream ? NULL : control->log_path.text,
                                serving ? STDOUT_FILENO : STDERR_FILENO, &key, &checkpoint);
    explicit_bzero(&key, sizeof key);
    if (!control->audit)
        return FAIL(error, "out of memory");
    audit_set_head_file(control->audit, home_file(&control->home, HOME_LOG_HEAD).text);
    if (control->state.policy)
        audit_let_group_read(control->audit, control->state.policy->settings.audit_group_read);
    if (last.text[0] && strcmp(last.text, control->log_path.text) != 0)
        audit_note_new_path(control->audit);
    if (control->fleet.overlap.is_on)
        audit_share(control->audit, true);
    return true;
}

static bool open_store(struct control *control, struct error *error)
{
    struct store_place place;
    if (store_place_find(&place, &control->home, control->state.policy, error) &&
        home_check(&control->home, error))
        control->store = store_open(&place, error);
    bool ok = control->store && store_place_remember(&place, error);
    control->fleet.self.lease = place.settings.lease;
    control->started_with.store =
        (struct store_settings){ .url = arena_string(&control->arena, slice_of(place.settings.url)),
                                 .lease = place.settings.lease };
    store_place_free(&place);
    return ok;
}

static bool repeat_revocations(struct control *control, struct error *error)
{
    if (control->fleet.is_shared)
        return true;
    fleet_lock(control);
    bool ok = revocations_open(control, error);
    fleet_unlock(control);
    return ok;
}

bool control_open(struct control *control, const struct home *home, bool serving, struct error *error)
{
    *control = (struct control){ .home = *home };
    if (!home_check(home, error) || !timekeeping_open(control, error))
        return false;
    state_set_policy(&control->state, policy_load(home->policy.text, &control->diagnostics));
    if (!state_init(&control->state, error) || !open_store(control, error) || !fleet_open(control, error) ||
        !authority_share(control, error))
        return false;
    fetchers_follow_policy(control);
    fetchers_advance(control);
    if (!open_log(control, serving, error) || !repeat_revocations(control, error))
        return false;
    timekeeping_start(control);
    authority_tick(control); /* the CA was chosen before the clock had been checked */
    control->disk.last_halving = clock_since_boot();
    return true;
}

static bool prepare_to_dial(struct control *control, struct error *error)
{
    struct state *state = &control->state;
    const struct settings *settings = &state->policy->settings;
    state->tls = tls_new(settings, &control->home, error);
    return state->tls && parent_load_login(&settings->parent, &state->parent_login, error);
}

bool control_start(struct control *control, const struct worker_callbacks *job, struct error *error)
{
    struct state *state = &control->state;
    const struct settings *settings = &state->policy->settings;
    if (!prepare_to_dial(control, error) || !geo_open(state->policy, &state->geo, error) ||
        !notify_check(&control->home, &settings->notify, error) ||
        !authority_publish(&control->home, settings, state->tls->ca, error))
        return false;

    size_t count = settings->listen.count, size = count * sizeof(struct endpoint);
    struct endpoint *asked = arena_alloc(&control->arena, size), *bound = malloc(size);
    state->listeners.items = bound;
    if (!asked || !bound)
        return FAIL(error, "out of memory");
    state->listeners = (struct endpoints){ memcpy(bound, settings->listen.items, size), count };
    control->started_with.listen = (struct endpoints){ memcpy(asked, bound, size), count };
    control->started_with.workers = settings->workers;
    control->started = clock_wall();
    control->next_clean_up = clock_since_boot() + millis_min(settings->store.retention, MINUTE);
    if (!fleet_join(control, error))
        return false;
    control_tick(control); /* says at once if the log cannot be written */
    control->workers = workers_start(bound, count, settings->workers, job, control, error);
    if (!control->workers)
        return false;
    fetchers_advance(control);
    issuers_advance(control);
    timekeeping_check(control);
    control->disk.is_low = false; /* so that the alarm is raised, now that it can be sent */
    disk_check(control);
    return true;
}

bool control_send_alone(struct control *control, const struct worker_callbacks *job, millis patience,
                        struct error *error)
{
    struct task_queues *task_queues = &control->state.task_queues;
    size_t open = task_queues->own_requests;
    struct workers *workers =
        prepare_to_dial(control, error) ? workers_start(NULL, 0, 1, job, control, error) : NULL;
    workers_wake(workers);
    for (millis deadline = clock_steady() + patience; workers && open > 0 && clock_steady() < deadline;
         poll(NULL, 0, 10)) {
        for (struct control_task *control_task;
             (control_task = task_queues_take(task_queues, QUEUE_CONTROL_TASKS)); open--)
            control_task->run(control, control_task);
    }
    workers_stop(workers);
    for (struct control_task *control_task;
         (control_task = task_queues_take(task_queues, QUEUE_CONTROL_TASKS));) {
        if (control_task->refusal.code == REFUSAL_OVERLOADED)
            control_task->refusal = REFUSE(UPSTREAM_TIMEOUT, "it did not answer in time");
        control_task->run(control, control_task);
    }
    return workers != NULL;
}

bool control_commit(struct control *control, struct error *error)
{
    bool ok = store_commit(control->store, error);
    report_store_health(control, ok, error, "requests that need it are refused");
    return ok;
}

void control_send_own_request(struct control *control, struct own_request *own_request)
{
    task_queues_post(&control->state.task_queues, QUEUE_OWN_REQUESTS, &own_request->control_task);
    workers_wake(control->workers);
}

static void run_control_tasks(struct control *control)
{
    struct task_queues *task_queues = &control->state.task_queues;
    millis deadline = control->workers ? clock_steady() + CONTROL_TASKS_TURN : NEVER;
    for (struct control_task *control_task;
         (control_task = task_queues_take(task_queues, QUEUE_CONTROL_TASKS));) {
        control_task->run(control, control_task);
        if (clock_steady() >= deadline) {
            task_queues_signal(task_queues);
            return;
        }
    }
}

static void pause_offender(struct control *control, struct sandbox *offender)
{
    struct change change = { .actor = QUARANTINE_ACTOR };
    if (offender->record.paused)
        return;
    if (change_sandbox_pause(control, &change, offender, true))
        notice("sandbox '%s' was denied too often, and is paused until `keygate resume %s`",
               offender->record.name, offender->record.name);
    else
        notice("quarantine of sandbox '%s': %s", offender->record.name, change.error.text);
}

void control_attend(struct control *control)
{
    struct error error;
    fleet_lock(control);
    if (!meters_save(control->state.meters, control->store, &error))
        report_store_health(control, false, &error, "requests under max_uses are refused");
    spending_save(control, false);
    run_control_tasks(control);
    workers_wake(control->workers);
    for (struct sandbox *offender; (offender = meters_take_offender(control->state.meters));) {
        pause_offender(control, offender);
        sandbox_release(offender);
    }
    fleet_unlock(control);
}

static struct checkpoint sync_log(struct control *control)
{
    struct checkpoint head;
    struct error error;
    return audit_sync(control->audit, &head, &error) ? head : (struct checkpoint){ 0 };
}

void control_tick(struct control *control)
{
    struct error error;
    disk_check(control);
    disk_write_summaries(control, false);
    bool ok =
        audit_write(control->audit, SLICE(""), SLICE(""), &error) && audit_is_healthy(control->audit, &error);
    report_health(&control->log_is_down, ok, &error, "requests are refused until it can be written",
                  "the audit log can be written again");
    if (state_has_stale_keys(&control->state, clock_since_boot())) {
        workers_suspend(control->workers);
        state_drop_stale_keys(&control->state, clock_since_boot());
        workers_resume(control->workers);
    }
    issuers_advance(control);
    meters_sweep(control->state.meters, clock_steady());
    logins_sweep(control, clock_steady() - LOGIN_PATIENCE);
    struct checkpoint head = sync_log(control);

    fleet_try_lock(control);
    timekeeping_check(control);
    fetchers_advance(control);
    captures_sweep(control);
    remote_runs_sweep(control);
    inbox_sweep(control);
    recordings_save(control);
    tokens_save_use(control);
    spending_save(control, true);
    notify_tick(control);
    authority_tick(control);
    expiries_check(control);
    clean_up(control);
    save_progress(control, &head);
    fleet_unlock(control);
}

void control_log_restart(struct control *control, const char *successor)
{
    struct error ignored; /* the line is kept until it can be written */
    IGNORE_RESULT(log_admin_action(control, "restart",
                                   (struct admin_action){ .action = "server.restart", .target = successor },
                                   true, &ignored));
}

void control_retire(struct control *control)
{
    workers_suspend(control->workers);
    workers_stop_listening(control->workers);
    control->state.is_retired = true;
    workers_resume(control->workers);
    roster_self()->stage = PROCESS_RETIRED;
}

void control_drain(struct control *control, bool has_successor)
{
    workers_suspend(control->workers);
    if (has_successor)
        workers_stop_listening(control->workers);
    else
        workers_refuse_connections(control->workers);
    control->state.draining = true;
    control->state.has_successor = has_successor;
    workers_resume(control->workers);
}

static void finish_work(struct control *control, bool has_served)
{
    fleet_lock(control);
    fetchers_stop(control);
    for (struct control_task *unsent;
         (unsent = task_queues_take(&control->state.task_queues, QUEUE_OWN_REQUESTS));) {
        unsent->refusal = STOPPING;
        unsent->run(control, unsent);
    }
    control_attend(control);
    if (has_served)
        inbox_sweep(control);
    recordings_save(control);
    spending_save(control, true);
    disk_write_summaries(control, true);
    struct checkpoint head = sync_log(control);
    save_progress(control, &head);
    fleet_unlock(control);
}

void control_close(struct control *control)
{
    bool has_served = control->workers;
    workers_stop(control->workers);
    control->workers = NULL;
    if (control->audit)
        finish_work(control, has_served);
    fleet_close(control);
    logins_sweep(control, NEVER);
    control_task_release(control->fetch ? &control->fetch->control_task : NULL);
    inbox_free(control);
    notify_free(control);
    audit_close(control->audit);
    revocations_close(control);
    revoked_owners_free(&control->revoked_owners);
    timekeeping_close(control);
    store_close(control->store);
    state_free(&control->state);
    diagnostics_free(&control->diagnostics);
    arena_free(&control->arena);
}
