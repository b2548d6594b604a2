#include "command.h"
#include "local_store.h"
#include "print.h"

#include "keygate/admin/views.h"
#include "keygate/control/backups.h"

#include <unistd.h>

static void print_summary(const struct invocation *invocation, const char *verb,
                          struct backup_summary summary)
{
    json_t *report = json_pack("{so sI sI}", "file", view_text(slice_of(invocation->arguments[0])), "secrets",
                               (json_int_t)summary.secrets, "sandboxes", (json_int_t)summary.sandboxes);
    if (invocation->json)
        print_json(report);
    else
        say("%s %s. Secrets: %lld. Sandboxes: %lld.", verb, text_at(report, "file"),
            number_at(report, "secrets"), number_at(report, "sandboxes"));
    json_decref(report);
}

static enum status run_backup(const struct invocation *invocation)
{
    struct local_store local;
    struct backup_summary summary = { 0 };
    struct error error;
    bool ok = local_store_find(&local, &invocation->home, &error) && home_check(&invocation->home, &error) &&
              backup_make(&local.place, invocation->arguments[0], &summary, &error);
    local_store_free(&local);
    if (!ok)
        return failure(&error);
    print_summary(invocation, "Wrote", summary);
    if (!invocation->json)
        say("It opens only with today's master key, which it does not hold. Keep the two apart.");
    return STATUS_DONE;
}

const struct command backup_command = {
    .name = "backup",
    .arguments = "FILE",
    .summary = "Copy the store and the CA into a new file",
    .details =
        "Keys stay encrypted. The policy, the master key and the audit log are not in it. The server may be running.",
    .example = "keygate backup keygate-monday.db",
    .run = run_backup,
};

static bool take_lock(const struct home *home, int *lock, struct error *error)
{
    enum lock_result result = home_lock(home, lock, error);
    return result == LOCK_BUSY ? FAIL(error, "keygate is running in %s; stop it first", home->folder.text)
                               : result == LOCK_TAKEN;
}

static enum status run_restore(const struct invocation *invocation)
{
    const struct home *home = &invocation->home;
    struct local_store local;
    struct backup_summary summary = { 0 };
    struct actor actor = view_actor(geteuid());
    struct change change = { .actor = actor.text };
    int lock = -1;
    bool ok =
        local_store_find(&local, home, &change.error) && home_check(home, &change.error) &&
        (local.policy ||
         FAIL(&change.error, "the policy, which says where the store is, is invalid; see `keygate check`")) &&
        take_lock(home, &lock, &change.error) &&
        backup_restore(&local.place, &change, invocation->arguments[0],
                       option_value(invocation, "master-key"), &summary);
    if (ok)
        print_summary(invocation, "Added what the store lacked from", summary);
    if (ok && local.place.settings.url && file_exists(home_file(home, HOME_STORE).text))
        complain("%s is no longer used, and later revocations will not reach it. Delete it.",
                 home_file(home, HOME_STORE).text);
    if (lock >= 0)
        close(lock);
    local_store_free(&local);
    return ok ? STATUS_DONE : failure(&change.error);
}

const struct command restore_command = {
    .name = "restore",
    .arguments = "FILE",
    .summary = "Add to the store what a backup has and it lacks",
    .details =
        "What the store has revoked stays revoked. An empty store also takes on the backup's CA. Stop this home's server first.",
    .example = "keygate restore keygate-monday.db --master-key old-master.key",
    .options = (const struct option[]){ { "master-key", "FILE",
                                          "The key that opens the backup, if it is not the store's", false },
                                        { 0 } },
    .run = run_restore,
};
