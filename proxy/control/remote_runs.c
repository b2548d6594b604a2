#include "keygate/control/remote_runs.h"

#include "commit.h"

#include "keygate/base/encoding.h"
#include "keygate/control/captures.h"
#include "keygate/control/standing.h"

#include <openssl/rand.h>

/* How long a tally waits for a laptop that has gone silent. */
#define TALLY_PATIENCE (4 * DAY)

static bool store_lease(struct control *control, struct change *change, const struct sandbox *sandbox,
                        millis until, bool revives)
{
    const struct sandbox_record *record = &sandbox->record;
    store_begin(control->store);
    store_put_run_lease(control->store, record->id, until);
    if (revives)
        return commit_permission(control, change,
                                 (struct admin_action){ .action = "sandbox.revive",
                                                        .target = record->name,
                                                        .owner = record->owner });
    if (store_commit(control->store, &change->error))
        return true;
    change->result = CHANGE_FAILED;
    return false;
}

bool remote_run_renew(struct control *control, struct change *change, struct sandbox *sandbox)
{
    const struct sandbox_record *record = &sandbox->record;
    millis now = clock_wall(), until = now + control->state.policy->settings.run_lease;
    if (record->revoked || sandbox->lease_until == 0 || now >= record->expires)
        return CHANGE_FAIL(change, CHANGE_REFUSED, "sandbox '%s' %s", record->name,
                           record->revoked ? "has been revoked" : "has ended");
    if (!store_lease(control, change, sandbox, until, sandbox_awaits_renewal(sandbox, now)))
        return false;
    sandbox_set_lease(sandbox, until);
    return true;
}

/* The lease goes too, so that it stays ended whichever node's clock is behind. */
bool remote_run_end(struct control *control, struct change *change, struct sandbox *sandbox)
{
    if (sandbox->lease_until == 0)
        return true;
    struct sandbox_record record = sandbox->record;
    record.expires = millis_min(record.expires, clock_wall());
    bool ok = commit_sandbox(control, change, sandbox, &record, "sandbox.end", true) &&
              store_lease(control, change, sandbox, 0, false);
    if (ok)
        sandbox_set_lease(sandbox, 0);
    captures_end(control, sandbox);
    return ok;
}

static struct tally *replace_tally(struct control *control, struct sandbox *sandbox, struct tally *tally)
{
    struct tally *old = sandbox->tally;
    workers_suspend(control->workers);
    sandbox->tally = tally;
    workers_resume(control->workers);
    return old;
}

static bool is_of_present_run(const struct sandbox *sandbox)
{
    return sandbox->tally && sandbox->tally->serial == sandbox_record_serial(&sandbox->record);
}

bool remote_run_attend(struct control *control, struct change *change, struct sandbox *sandbox,
                       struct slice background)
{
    char chance[TALLY_ID_LEN / 2];
    if (is_of_present_run(sandbox))
        return true;
    struct tally *tally =
        RAND_bytes((unsigned char *)chance, sizeof chance) == 1 ? tally_new(background) : NULL;
    if (!tally)
        return CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
    hex_encode((struct slice){ chance, sizeof chance }, tally->id);
    tally->serial = sandbox_record_serial(&sandbox->record);
    tally_free(replace_tally(control, sandbox, tally));
    return true;
}

struct tally *remote_run_take_tally(struct control *control, struct sandbox *sandbox)
{
    return sandbox->tally ? replace_tally(control, sandbox, NULL) : NULL;
}

static bool is_abandoned(const struct sandbox *sandbox, millis now)
{
    if (!is_of_present_run(sandbox))
        return true;
    if (sandbox->lease_until == 0)
        return now - MINUTE > expiry_time(sandbox->record.expires);
    return now - TALLY_PATIENCE > sandbox->lease_until;
}

void remote_runs_sweep(struct control *control)
{
    if (clock_since_boot() < control->next_tally_sweep)
        return;
    control->next_tally_sweep = clock_since_boot() + MINUTE;
    millis now = clock_wall();
    LIST_EACH(link, &control->state.sandboxes) {
        struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        if (sandbox->record.is_remote && sandbox->tally && is_abandoned(sandbox, now))
            tally_free(remote_run_take_tally(control, sandbox));
    }
}
