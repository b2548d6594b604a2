/* Putting the store's data key under a new master key. */
#include "control/commit.h"

#include "keygate/control/authority.h"

static bool take_key(const struct control *control, struct change *change, struct slice text,
                     struct digest *key)
{
    bool is_named = control->state.policy->settings.store.master_key_line;
    if (text.ptr && !master_key_parse(text, "the new key", key, &change->error))
        return CHANGE_FAIL(change, CHANGE_INVALID, "%s, as `openssl rand -base64 32` prints",
                           change->error.text);
    if (is_named != (text.ptr != NULL))
        return CHANGE_FAIL(
            change, CHANGE_INVALID,
            is_named
                ? "the policy names the master key, so give the new one with --new-key, and then put it there"
                : "--new-key is for a policy that names its 'master_key'; keygate makes the home's own");
    /* The new file may be the only copy of the key in force. */
    return is_named ||
           (store_settle_master_key(control->store, &control->home, &change->error) &&
            key_file_create(home_file(&control->home, HOME_MASTER_KEY_NEW).text, "", key, &change->error)) ||
           CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was changed", change->error.text);
}

/* The old key opens the store at least until the new one is in its place, so a crash in between loses
 * nothing. */
bool change_master_key_rotate(struct control *control, struct change *change, struct slice text,
                              millis overlap)
{
    struct digest key;
    millis until = clock_wall() + (overlap > HOUR ? overlap : HOUR);
    bool ok = take_key(control, change, text, &key);
    if (ok) {
        store_begin(control->store);
        store_put_master_key(control->store, &key, until);
        ok = commit_permission(control, change, (struct admin_action){ .action = "master_key.rotate" });
    }
    explicit_bzero(&key, sizeof key);
    if (!ok)
        return false;
    if (!text.ptr && !store_settle_master_key(control->store, &control->home, &change->error))
        return CHANGE_FAIL(change, CHANGE_FAILED,
                           "%s; the new key is in force, so rename " HOME_MASTER_KEY_NEW " yourself",
                           change->error.text);
    store_begin(control->store);
    store_end_master_key(control->store, clock_wall() + overlap);
    store_forget_master_key(control->store, clock_wall());
    return store_commit(control->store, &change->error) ||
           CHANGE_FAIL(change, CHANGE_FAILED, "the new key is in force, but the old one works until %s: %s",
                       time_format(until).text, change->error.text);
}
