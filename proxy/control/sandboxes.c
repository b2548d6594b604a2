/* Creating, renewing, ending and pausing sandboxes, and pausing credentials. */
#include "commit.h"
#include "revocations.h"

#include "keygate/control/marks.h"
#include "keygate/control/standing.h"
#include "keygate/os/clock.h"

#include <openssl/rand.h>
#include <stdlib.h>

static bool is_same_call(const struct sandbox_record *a, const struct sandbox_record *b)
{
    return strcmp(a->profile, b->profile) == 0 && a->ttl == b->ttl && a->is_run == b->is_run &&
           strcmp(a->owner, b->owner) == 0 && slice_equal(a->values, b->values) && a->ceiling == b->ceiling &&
           budgets_are_as_asked(&a->budgets, &b->budgets) && a->has_source == b->has_source &&
           (!a->has_source || (a->source.bits == b->source.bits && ip_equal(&a->source.ip, &b->source.ip)));
}

static bool check_source(const struct state *state, struct change *change, const struct cidr *source,
                         millis now)
{
    struct cidr loopback_v4 = { ip_from_v4("\x7f\0\0\0"), 96 + 8 }, loopback_v6 = { { { [15] = 1 } }, 128 };
    if (cidr_overlaps(source, &loopback_v4) || cidr_overlaps(source, &loopback_v6))
        return CHANGE_FAIL(change, CHANGE_INVALID,
                           "--from may not include loopback, which every local process can use");
    LIST_EACH(link, &state->by_source) {
        const struct sandbox *other = CONTAINER_OF(link, struct sandbox, index.by_source);
        if (sandbox_is_live(other, now) && cidr_overlaps(source, &other->record.source))
            return CHANGE_FAIL(change, CHANGE_REFUSED, "%s overlaps %s, the range of sandbox '%s'",
                               cidr_format(source).text, cidr_format(&other->record.source).text,
                               other->record.name);
    }
    return true;
}

static struct sandbox *make_unique(const struct state *state, struct sandbox_record record)
{
    struct sandbox *sandbox = NULL;
    do {
        sandbox_free(sandbox);
        sandbox = RAND_priv_bytes((unsigned char *)record.seed.bytes, DIGEST_SIZE) == 1 ? sandbox_new(&record)
                                                                                        : NULL;
    } while (sandbox && state_sandbox_by_code(state, slice_of(sandbox->identity.code)));
    explicit_bzero(&record.seed, sizeof record.seed);
    return sandbox;
}

bool create_sandbox(struct control *control, struct change *change, const struct sandbox_record *wanted,
                    bool inherits_marks)
{
    struct state *state = &control->state;
    struct sandbox_record record = *wanted;
    record.created = clock_wall();
    record.expires = record.created + record.ttl;

    const struct sandbox *namesake = state_sandbox(state, record.name);
    if (namesake && sandbox_runs_elsewhere(namesake, record.created))
        return CHANGE_FAIL(change, CHANGE_REFUSED,
                           "sandbox '%s' is running on another node; revoke it, or choose another name",
                           record.name);
    /* Once revived, it would work where no command could name it. */
    if (namesake && sandbox_awaits_renewal(namesake, record.created))
        return CHANGE_FAIL(
            change, CHANGE_REFUSED,
            "sandbox '%s' is asleep, and its laptop may come back; revoke it, or choose another name",
            record.name);
    if (namesake && sandbox_is_live(namesake, record.created))
        return is_same_call(&namesake->record, &record) ||
               CHANGE_FAIL(
                   change, CHANGE_REFUSED,
                   "sandbox '%s' exists with another profile, owner, value, ttl, ceiling, budget or address; revoke it, or choose another name",
                   record.name);
    if (record.has_source && !check_source(state, change, &record.source, record.created))
        return false;
    struct sandbox *sandbox = make_unique(state, record);
    if (!sandbox)
        return CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");

    store_begin(control->store);
    store_add_sandbox(control->store, &sandbox->record);
    if (inherits_marks && !marks_inherit(control->store, sandbox, namesake)) {
        store_rollback(control->store);
        sandbox_free(sandbox);
        return CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
    }
    if (!commit_permission(control, change,
                           (struct admin_action){
                               .action = "sandbox.create", .target = record.name, .owner = record.owner })) {
        sandbox_free(sandbox);
        return false;
    }
    workers_suspend(control->workers);
    state_add_sandbox(state, sandbox);
    workers_resume(control->workers);
    return true;
}

bool change_sandbox_create(struct control *control, struct change *change,
                           const struct sandbox_record *wanted)
{
    return create_sandbox(control, change, wanted, false);
}

static void publish(struct control *control, struct change *change, struct sandbox *sandbox,
                    const struct sandbox_record *record)
{
    workers_suspend(control->workers);
    sandbox_adopt(sandbox, record);
    change->streams_cut = workers_resume(control->workers);
}

bool commit_sandbox(struct control *control, struct change *change, struct sandbox *sandbox,
                    const struct sandbox_record *record, const char *action, bool restricts)
{
    struct admin_action admin_action = { .action = action, .target = record->name, .owner = record->owner };
    if (restricts)
        publish(control, change, sandbox, record);
    store_begin(control->store);
    store_update_sandbox(control->store, restricts ? &sandbox->record : record);
    bool ok = restricts ? commit_restriction(control, change, admin_action)
                        : commit_permission(control, change, admin_action);
    if (ok)
        state_set_unstored(&control->state, sandbox, false);
    /* Tried again at each tick, since nobody would repeat a quarantine. */
    else if (restricts && control->workers)
        state_set_unstored(&control->state, sandbox, true);
    if (ok && !restricts)
        publish(control, change, sandbox, record);
    return ok;
}

bool change_sandbox_renew(struct control *control, struct change *change, struct sandbox *sandbox, millis ttl)
{
    millis now = clock_wall();
    struct sandbox_record record = sandbox->record;
    if (!sandbox_is_live(sandbox, now))
        return CHANGE_FAIL(change, CHANGE_REFUSED,
                           "sandbox '%s' is %s, and cannot be renewed; create a new one", record.name,
                           sandbox_state_name(&control->state, sandbox, now));
    record.expires = now + ttl;
    return commit_sandbox(control, change, sandbox, &record, "sandbox.renew", false);
}

bool change_sandbox_budget(struct control *control, struct change *change, struct sandbox *sandbox,
                           const struct budget *budget)
{
    millis now = clock_wall();
    struct sandbox_record record = sandbox->record;
    struct budget raised = *budget;
    raised.is_raised = true;
    bool may_run_again = record.is_run && !record.revoked && !name_is_made_up(slice_of(record.name));
    if (!sandbox_is_live_or_revivable(sandbox, now) && !sandbox_runs_elsewhere(sandbox, now)) {
        if (!may_run_again)
            return CHANGE_FAIL(change, CHANGE_REFUSED, "sandbox '%s' is %s; start a new one", record.name,
                               sandbox_state_name(&control->state, sandbox, now));
        if (budget->period == FOR_LIFE)
            return CHANGE_FAIL(
                change, CHANGE_REFUSED,
                "sandbox '%s' has ended, and a budget with no period starts anew with each run", record.name);
    }
    if (!budgets_put(&record.budgets, &raised, &change->error)) {
        change->result = CHANGE_REFUSED;
        return false;
    }
    struct buffer amount = { 0 };
    budget_write(budget, &amount);
    store_begin(control->store);
    store_update_sandbox(control->store, &record);
    bool ok = commit_permission(control, change,
                                (struct admin_action){ .action = "sandbox.budget",
                                                       .target = record.name,
                                                       .owner = record.owner,
                                                       .detail = buffer_string(&amount) });
    buffer_free(&amount);
    if (!ok)
        return false;
    state_set_unstored(&control->state, sandbox, false);
    publish(control, change, sandbox, &record);
    workers_wake(control->workers); /* calls may be waiting for room */
    return true;
}

bool change_sandbox_revoke(struct control *control, struct change *change, struct sandbox *sandbox)
{
    struct sandbox_record record = sandbox->record;
    record.revoked = true;
    bool ok = commit_sandbox(control, change, sandbox, &record, "sandbox.revoke", true);
    revocations_add_sandbox(control, sandbox, NULL);
    revocations_save(control, change, ok);
    return ok;
}

bool change_sandbox_pause(struct control *control, struct change *change, struct sandbox *sandbox,
                          bool paused)
{
    struct sandbox_record record = sandbox->record;
    bool is_quarantine = strcmp(change->actor, QUARANTINE_ACTOR) == 0;
    record.paused = !paused ? PAUSE_NONE : is_quarantine ? PAUSE_BY_QUARANTINE : PAUSE_BY_PERSON;
    bool ok = commit_sandbox(control, change, sandbox, &record, paused ? "sandbox.pause" : "sandbox.resume",
                             paused);
    revocations_note_pause(control, change, sandbox, NULL, paused, ok);
    return ok;
}

static bool publish_name(struct control *control, struct change *change, struct list *list, const char *name)
{
    if (named_link_find(list, name))
        return true;
    struct named_link *named = named_link_new(name);
    if (!named)
        return CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
    workers_suspend(control->workers);
    list_append(list, &named->link);
    change->streams_cut = workers_resume(control->workers);
    return true;
}

static bool publish_withdrawal(struct control *control, struct change *change, struct sandbox *sandbox,
                               const char *credential)
{
    if (named_link_find(&sandbox->withdrawn, credential))
        return true;
    struct named_link *named = named_link_new(credential);
    if (!named)
        return CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
    workers_suspend(control->workers);
    sandbox_withdraw(sandbox, named);
    change->streams_cut = workers_resume(control->workers);
    return true;
}

bool change_sandbox_withdraw(struct control *control, struct change *change, struct sandbox *sandbox,
                             const char *credential)
{
    if (!require_credential(control, change, credential))
        return false;
    if (!publish_withdrawal(control, change, sandbox, credential))
        return false;
    store_begin(control->store);
    store_put_withdrawal(control->store, sandbox->record.id, credential);
    bool ok = commit_restriction(control, change,
                                 (struct admin_action){ .action = "sandbox.revoke",
                                                        .target = sandbox->record.name,
                                                        .credential = credential });
    revocations_add_sandbox(control, sandbox, credential);
    revocations_save(control, change, ok);
    return ok;
}

bool change_credential_pause(struct control *control, struct change *change, const char *credential,
                             bool paused)
{
    struct list *list = &control->state.paused;
    struct named_link *current = named_link_find(list, credential);
    bool all = strcmp(credential, PAUSE_ALL) == 0;
    if ((!all && !current && !require_credential(control, change, credential)) ||
        (paused && !publish_name(control, change, list, credential)))
        return false;

    store_begin(control->store);
    store_put_pause(control->store, credential, paused);
    struct admin_action pause = { .action = all ? "all.pause" : "credential.pause", .target = credential };
    struct admin_action resume = { .action = all ? "all.resume" : "credential.resume", .target = credential };
    bool ok =
        paused ? commit_restriction(control, change, pause) : commit_permission(control, change, resume);
    revocations_note_pause(control, change, NULL, credential, paused, ok);
    if (paused || !ok)
        return ok;
    if (current) {
        workers_suspend(control->workers);
        list_remove(&current->link);
        workers_resume(control->workers);
        free(current);
    }
    return true;
}
