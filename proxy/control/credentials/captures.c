#include "keygate/control/captures.h"

#include "control/fleet/follow.h"

#include "keygate/control/standing.h"
#include "keygate/os/clock.h"
#include "keygate/store/fetched_keys.h"

/* A token that gives way is no longer masked, so a sandbox must not be able to push a live one out. */
enum { EACH_CREDENTIAL_MAX = 256, ALWAYS_KEPT = 8 };
#define KEPT_AT_LEAST DAY

struct catch
{
    struct control_task control_task;
    struct list found;
};

static struct captured *token_at(struct link *link)
{
    return CONTAINER_OF(link, struct captured, link);
}

static bool is_superseded(const struct captured *captured, millis now)
{
    size_t newer = 0;
    for (struct link *link = captured->link.next; link; link = link->next)
        newer += token_at(link)->field == captured->field &&
                 strcmp(token_at(link)->credential, captured->credential) == 0;
    return newer >= ALWAYS_KEPT && now - captured->time >= KEPT_AT_LEAST;
}

static void add(struct state *state, struct sandbox *sandbox, struct captured *captured)
{
    list_append(&sandbox->captured, &captured->link);
    list_append(&state->capturing, &sandbox->capturing_link);
}

static struct refusal check_found(const struct state *state, const struct sandbox *sandbox,
                                  struct list *found, millis now)
{
    LIST_EACH(link, found) {
        struct stored_secret *secret;
        struct refusal refusal =
            standing_of_credential(state, sandbox, token_at(link)->credential, now, &secret);
        if (refusal.code)
            return refusal;
        token_at(link)->time = now;
        if (captured_by_id(&sandbox->captured, token_at(link)->id) ||
            captured_by_id(found, token_at(link)->id) != token_at(link))
            captured_free(token_at(link));
    }
    return NO_REFUSAL;
}

static size_t count_current(const struct list *tokens, const char *credential, millis now)
{
    size_t count = 0;
    LIST_EACH(link, tokens)
        count += strcmp(token_at(link)->credential, credential) == 0 && !is_superseded(token_at(link), now);
    return count;
}

static struct refusal keep(struct control *control, struct sandbox *sandbox, struct list *found)
{
    struct error error;
    millis now = timekeeping_certain(control);
    LIST_EACH(link, found) {
        if (count_current(&sandbox->captured, token_at(link)->credential, now) + found->count >
            EACH_CREDENTIAL_MAX)
            return REFUSE(TOO_MANY_TOKENS,
                          "this sandbox has been given too many tokens today, so the response is withheld");
    }
    store_begin(control->store);
    LIST_EACH(link, &sandbox->captured) {
        if (is_superseded(token_at(link), now))
            store_drop_capture(control->store, sandbox->record.id, token_at(link));
    }
    LIST_EACH(link, found)
        store_put_capture(control->store, sandbox->record.id, token_at(link));
    if (!control_commit(control, &error))
        return REFUSE(STORE_UNAVAILABLE,
                      "the token in the response cannot be stored, so the response is withheld");

    workers_suspend(control->workers);
    LIST_EACH(link, &sandbox->captured) {
        if (is_superseded(token_at(link), now))
            captured_free(token_at(link));
    }
    LIST_EACH(link, found)
        add(&control->state, sandbox, token_at(link));
    control->state.key_era++;
    workers_resume(control->workers);
    return NO_REFUSAL;
}

static void finish_catch(struct control *control, struct control_task *control_task)
{
    (void)control;
    control_task_finish(control_task, NO_REFUSAL);
}

static void run_catch(struct control *control, struct control_task *control_task)
{
    struct list *found = &CONTAINER_OF(control_task, struct catch, control_task)->found;
    struct refusal refusal = check_found(&control->state, control_task->sandbox, found, clock_wall());
    if (!refusal.code && found->count > 0)
        refusal = keep(control, control_task->sandbox, found);
    captured_free_all(found);
    if (refusal.code)
        control_task_finish(control_task, refusal);
    else
        control_task_confirm(control, control_task, finish_catch);
}

struct control_task *control_task_to_capture(struct sandbox *sandbox, struct list *found)
{
    struct catch *catch = control_task_new(sizeof *catch, run_catch, sandbox);
    if (!catch)
        return NULL;
    list_append_all(&catch->found, found);
    return &catch->control_task;
}

static bool must_end(const struct state *state, const struct sandbox *sandbox,
                     const struct captured *captured, bool all)
{
    return all || (captured->token && sandbox_has_lost(state, sandbox, captured->credential));
}

/* A row that the store fails to drop is of no use, and is dropped after the next start. */
static void erase(struct control *control, struct sandbox *sandbox, bool all)
{
    struct state *state = &control->state;
    struct error error;
    bool any = false;
    LIST_EACH(link, &sandbox->captured)
        any |= must_end(state, sandbox, token_at(link), all);
    if (!any)
        return;
    store_begin(control->store);
    LIST_EACH(link, &sandbox->captured) {
        if (must_end(state, sandbox, token_at(link), all))
            store_drop_capture(control->store, sandbox->record.id, token_at(link));
    }
    IGNORE_RESULT(control_commit(control, &error));

    workers_suspend(control->workers);
    LIST_EACH(link, &sandbox->captured) {
        struct captured *captured = token_at(link);
        if (all) {
            captured_free(captured);
        } else if (must_end(state, sandbox, captured, false)) {
            struct stored_secret *secret = state_secret(state, captured->credential);
            if (secret)
                state_retire(state, secret, captured->token);
            else
                secret_free(captured->token);
            captured->token = NULL;
        }
    }
    if (all)
        list_remove(&sandbox->capturing_link);
    state->key_era++;
    workers_resume(control->workers);
}

/* A draft that is approved later needs the token that it names, and so does the next run of a name. */
static bool may_need_tokens(const struct sandbox *sandbox)
{
    return sandbox->inbox.items.count > 0 ||
           (sandbox->record.is_run && !name_is_made_up(slice_of(sandbox->record.name)));
}

void captures_end(struct control *control, struct sandbox *sandbox)
{
    erase(control, sandbox, !may_need_tokens(sandbox));
}

/* A run's sandbox that nothing holds may yet be claimed again, after a restart. */
void captures_sweep(struct control *control)
{
    millis now = timekeeping_certain(control);
    LIST_EACH(link, &control->state.capturing) {
        struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, capturing_link);
        erase(control, sandbox,
              sandbox->record.revoked ||
                  (now >= expiry_time(sandbox->record.expires) && !may_need_tokens(sandbox)));
    }
}

static bool follow_capture(void *context, const struct capture_record *record)
{
    struct follower *follower = context;
    struct state *state = &follower->control->state;
    struct sandbox *sandbox = state_sandbox_by_id(state, record->sandbox_id);
    struct captured *captured =
        sandbox ? captured_new(&sandbox->identity, record->credential, record->field, record->token) : NULL;
    if (!captured)
        return !sandbox;
    if (captured_by_id(&sandbox->captured, captured->id)) {
        captured_free(captured);
        return true;
    }
    captured->time = record->time;
    follower_hold(follower);
    add(state, sandbox, captured);
    state->key_era++;
    return true;
}

bool follow_captures(struct follower *follower, struct error *error)
{
    return store_each_capture(follower->control->store, follower->note->sandbox_id, follow_capture, follower,
                              error);
}
