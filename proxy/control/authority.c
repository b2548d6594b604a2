#include "keygate/control/authority.h"

#include "commit.h"
#include "control/fleet/follow.h"

#include "keygate/os/notice.h"

#include <unistd.h>

bool authority_read_own(const struct home *home, struct buffer *certificate, struct buffer *key,
                        struct authority_record *record, struct error *error)
{
    key->sensitive = true;
    bool ok = file_read(home_file(home, HOME_CA_CERT).text, certificate, error) &&
              file_read(home_file(home, HOME_CA_KEY).text, key, error);
    *record = (struct authority_record){ 0, buffer_slice(certificate), buffer_slice(key) };
    return ok;
}

bool authority_publish(const struct home *home, const struct settings *settings, const struct ca *ca,
                       struct error *error)
{
    struct file_path path = home_file(home, HOME_NEXT_CA);
    struct buffer next = { 0 };
    bool ok =
        ((settings && settings->ca_cert) || !file_exists(path.text) || file_read(path.text, &next, error)) &&
        ca_publish(ca, buffer_slice(&next), home_file(home, HOME_PUBLIC).text, error);
    buffer_free(&next);
    return ok;
}

struct succession {
    millis now;
    size_t count;
    millis since, next_at;
    struct buffer certificate, key, next;
};

static bool note_authority(void *context, const struct authority_record *record)
{
    struct succession *succession = context;
    if (succession->count++ == 0 || record->signs_from <= succession->now) {
        buffer_truncate(&succession->certificate, 0);
        buffer_truncate(&succession->key, 0);
        buffer_add(&succession->certificate, record->certificate);
        buffer_add(&succession->key, record->key);
        succession->since = record->signs_from;
    } else {
        buffer_add(&succession->next, record->certificate);
        succession->next_at = millis_min(succession->next_at, record->signs_from);
    }
    return !succession->certificate.failed && !succession->key.failed && !succession->next.failed;
}

static bool write_files(const struct home *home, const struct succession *succession, struct error *error)
{
    struct file_path next = home_file(home, HOME_NEXT_CA);
    return file_replace(home_file(home, HOME_CA_KEY).text, buffer_slice(&succession->key), 0600, error) &&
           file_replace(home_file(home, HOME_CA_CERT).text, buffer_slice(&succession->certificate), 0600,
                        error) &&
           (succession->next.len > 0 ? file_replace(next.text, buffer_slice(&succession->next), 0600, error)
                                     : file_remove(next.text, error));
}

static bool take_up_files(struct control *control, struct error *error)
{
    struct state *state = &control->state;
    const struct settings *settings = state->policy ? &state->policy->settings : NULL;
    if (!settings || settings->ca_cert)
        return true;
    if (!control->workers) {
        struct ca *ca = ca_load(home_file(&control->home, HOME_CA_CERT).text,
                                home_file(&control->home, HOME_CA_KEY).text, error);
        bool ok = ca && authority_publish(&control->home, settings, ca, error);
        ca_free(ca);
        return ok;
    }
    struct tls *old = state->tls, *tls = tls_new(settings, &control->home, error);
    if (!tls || !authority_publish(&control->home, settings, tls->ca, error)) {
        tls_free(tls);
        return false;
    }
    workers_suspend(control->workers);
    state->tls = tls;
    state->policy_era++; /* so that the workers drop their leaves */
    workers_resume(control->workers);
    tls_free(old);
    return true;
}

static bool settle(struct control *control, struct error *error)
{
    struct succession succession = { .now = timekeeping_certain(control),
                                     .next_at = NEVER,
                                     .key.sensitive = true };
    struct authorities *known = &control->authorities;
    bool ok = store_each_authority(control->store, note_authority, &succession, error);
    struct digest digest = hmac(&(struct digest){ { 0 } }, "signer", buffer_slice(&succession.certificate));
    digest = hmac(&digest, "next", buffer_slice(&succession.next));
    if (ok && succession.count > 0 && !slice_equal(digest_slice(&digest), digest_slice(&known->digest)))
        ok = write_files(&control->home, &succession, error) && take_up_files(control, error);
    if (ok)
        *known = (struct authorities){ succession.count, succession.since, succession.next_at, digest };
    buffer_free(&succession.certificate);
    buffer_free(&succession.key);
    buffer_free(&succession.next);
    return ok;
}

bool follow_authorities(struct follower *follower, struct error *error)
{
    return settle(follower->control, error);
}

static void put_own_if_none(struct control *control, bool *ok, struct error *error)
{
    struct buffer certificate = { 0 }, key = { 0 };
    struct authority_record own;
    if (control->authorities.count == 0 &&
        (*ok = authority_read_own(&control->home, &certificate, &key, &own, error)))
        store_put_authority(control->store, &own);
    buffer_free(&certificate);
    buffer_free(&key);
}

bool authority_share(struct control *control, struct error *error)
{
    bool ok = true;
    if (!control->fleet.is_shared || control->authorities.count > 0 ||
        !file_exists(home_file(&control->home, HOME_CA_KEY).text))
        return true;
    fleet_lock(control);
    store_begin(control->store);
    put_own_if_none(control, &ok, error);
    ok = ok && store_commit(control->store, error) && settle(control, error);
    store_rollback(control->store);
    fleet_unlock(control);
    return ok;
}

/* Erases the old CA's key too. A store in a file then keeps no CA, since the home has the new one. */
void authority_tick(struct control *control)
{
    struct authorities *known = &control->authorities;
    struct error error;
    millis now = timekeeping_certain(control);
    if (now >= known->next_at && !settle(control, &error)) {
        notice("the next CA cannot take over: %s", error.text);
        known->next_at = now + MINUTE;
    }
    if (known->next_at != NEVER || known->count <= control->fleet.is_shared || !fleet_may_write(control))
        return;
    if (control->fleet.overlap.is_on) /* another process may have yet to read it */
        return;
    store_begin(control->store);
    store_keep_authorities(control->store, control->fleet.is_shared ? known->since : NEVER, NEVER);
    if (control_commit(control, &error))
        known->count = control->fleet.is_shared;
}

bool change_ca_rotate(struct control *control, struct change *change, millis overlap)
{
    if (control->state.policy->settings.ca_cert)
        return CHANGE_FAIL(change, CHANGE_REFUSED,
                           "the policy names a CA of your own; replace its files, and reload");
    struct buffer certificate = { 0 }, key = { 0 };
    millis since = control->authorities.since, from = clock_wall() + overlap;
    bool ok = ca_make(&certificate, &key, &change->error);
    store_begin(control->store);
    /* With no overlap the new CA is the only one, so it signs whatever the clock says. */
    millis kept = overlap > 0 ? since : NEVER;
    store_keep_authorities(control->store, kept, kept);
    if (ok && overlap > 0)
        put_own_if_none(control, &ok, &change->error);
    store_put_authority(control->store,
                        &(struct authority_record){ from > since ? from : since + 1,
                                                    buffer_slice(&certificate), buffer_slice(&key) });
    buffer_free(&certificate);
    buffer_free(&key);
    if (!ok) {
        store_rollback(control->store);
        return CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was changed", change->error.text);
    }
    if (!commit_permission(control, change, (struct admin_action){ .action = "ca.rotate" }))
        return false;
    control->authorities.next_at = 0; /* so that the next tick tries again if this fails */
    return settle(control, &change->error) ||
           CHANGE_FAIL(change, CHANGE_FAILED, "the new CA is stored, but not in force here yet: %s",
                       change->error.text);
}
