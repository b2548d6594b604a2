/* Adding, rotating and revoking keys. */
#include "control/commit.h"
#include "control/revocations.h"
#include "fetcher_internal.h"

#include "keygate/control/captures.h"
#include "keygate/control/logins.h"
#include "keygate/control/standing.h"
#include "keygate/keys/client_certificate.h"
#include "keygate/net/lifetime.h"
#include "keygate/os/clock.h"
#include "keygate/store/fetched_keys.h"

#include <stdio.h>
#include <stdlib.h>

static bool check_dates(struct change *change, struct lifetime lifetime)
{
    millis now = clock_wall();
    if (lifetime.until <= now)
        return FAIL(&change->error, "the certificate expired at %s", time_format(lifetime.until).text);
    if (lifetime.from > now)
        error_format(&change->warning, "the certificate is not valid until %s, so origins will refuse it",
                     time_format(lifetime.from).text);
    return true;
}

/* Fills in the record's key, and what follows from it. */
static bool read_key(struct control *control, struct change *change, const struct credential *credential,
                     struct slice key, struct secret_record *record)
{
    struct key_parts parts = { .expires = NEVER };
    record->key = NULL;
    record->is_sourced = credential && credential->sourcing.from != FROM_STORE;
    record->is_material = credential && credential->type != TYPE_STATIC && !record->is_sourced;
    if (record->is_sourced)
        return key.len == 0 ||
               CHANGE_FAIL(change, CHANGE_REFUSED,
                           "'%s' takes no key: the policy says where its keys come from", record->name);
    bool ok = record->is_material ? material_read(credential, key, &parts, &change->error)
                                  : key_check_static(&key, &change->error);
    const struct secret *refresh_token = parts.items[PART_REFRESH_TOKEN];
    struct digest origin =
        refresh_token ? store_token_origin(control->store, refresh_token) : (struct digest){ { 0 } };
    store_drop_refresh_token(control->store, secret_record_label(record).text,
                             refresh_token ? &origin : NULL);
    if (ok && parts.certificate)
        ok = check_dates(change, lifetime_of(parts.certificate->leaf));
    record->expires = millis_min(record->expires, parts.expires);
    key_parts_free(&parts);
    if (!ok)
        change->result = CHANGE_REFUSED;
    else if (!record->is_material && key.len < SECRET_MASKED_MIN)
        error_format(&change->warning, "a key of under %d bytes is not masked if an origin echoes it",
                     SECRET_MASKED_MIN);
    return ok && ((record->key = secret_new(material_trim(key))) ||
                  CHANGE_FAIL(change, CHANGE_FAILED, "out of memory"));
}

/* A key on its way into the store. */
struct arrival {
    struct stored_secret *secret; /* in the state already, or added to it on success */
    struct slice key;
    struct secret_record record;
};

static bool put_key(struct control *control, struct change *change, struct arrival *arrival, millis expires,
                    bool cut)
{
    struct secret_record old = arrival->secret->record, *record = &arrival->record;
    *record = old;
    record->version++;
    record->added = clock_wall();
    record->expires = expires;
    record->last_use = 0;
    if (cut)
        record->cut_before = record->version;
    if (!read_key(control, change, credential_of(control, arrival->secret), arrival->key, record))
        return false;
    if (record->expires <= record->added)
        return CHANGE_FAIL(change, CHANGE_INVALID, "the expiry %s has passed",
                           time_format(record->expires).text);
    old.last_use = arrival->secret->last_use;
    store_put_secret_use(control->store, &old);
    store_put_secret(control->store, record);
    return true;
}

static bool store_keys(struct control *control, struct change *change, struct arrival *arrivals, size_t count,
                       millis expires, const char *action, bool cut)
{
    bool ok = true;
    store_begin(control->store);
    for (size_t i = 0; ok && i < count; i++) {
        ok = put_key(control, change, &arrivals[i], expires, cut);
        if (!ok && count > 1) {
            struct error cause = change->error;
            error_format(&change->error, "%s: %s", arrivals[i].record.name, cause.text);
        }
    }
    for (size_t i = 0; ok && i < count; i++) {
        const struct secret_record *record = &arrivals[i].record;
        struct admin_action admin_action = { .action = action,
                                             .target = record->name,
                                             .owner = record->owner };
        if (i == count - 1)
            return commit_permission(control, change, admin_action);
        ok = store_check(control->store, &change->error) &&
             log_admin_action(control, change->actor, admin_action, false, &change->error);
        change->result = ok ? CHANGE_DONE : CHANGE_FAILED;
    }
    store_rollback(control->store);
    return ok;
}

void secret_adopt(struct control *control, struct stored_secret *secret, const struct secret_record *record)
{
    state_replace_key(&control->state, secret, record->key);
    fetcher_restart(control, secret);
    secret->record = *record;
    secret->is_unstored = secret->is_revoked_here_alone = false;
    secret->last_use = record->last_use;
    if (!secret->link.list)
        state_add_secret(&control->state, secret);
}

static bool install(struct control *control, struct change *change, struct arrival *arrivals, size_t count,
                    millis expires, const char *action, bool cut)
{
    if (!store_keys(control, change, arrivals, count, expires, action, cut)) {
        change->warning.text[0] = '\0';
        for (size_t i = 0; i < count; i++)
            secret_free(arrivals[i].record.key);
        return false;
    }
    workers_suspend(control->workers);
    for (size_t i = 0; i < count; i++)
        secret_adopt(control, arrivals[i].secret, &arrivals[i].record);
    change->streams_cut = workers_resume(control->workers);
    for (size_t i = 0; i < count; i++)
        fetcher_advance(control, arrivals[i].secret);
    return true;
}

/* How a command names it. */
struct secret_words {
    char text[2 * NAME_SIZE + sizeof " --owner "];
};

static struct secret_words words_for(struct secret_id id)
{
    struct secret_words words;
    snprintf(words.text, sizeof words.text, "%s%s%s", id.name, id.owner[0] ? " --owner " : "", id.owner);
    return words;
}

bool secret_check_owner(const struct control *control, struct change *change, struct secret_id id)
{
    const struct credential *credential =
        control->state.policy ? policy_credential(control->state.policy, id.name) : NULL;
    return !credential || credential->is_per_owner == (id.owner[0] != '\0') ||
           CHANGE_FAIL(change, CHANGE_REFUSED,
                       credential->is_per_owner
                           ? "'%s' has 'per_owner = yes', so its keys need an --owner"
                           : "'%s' does not have 'per_owner = yes', so no sandbox would use an owner's key",
                       id.name);
}

/* Gives the entry that is to take the key: the revoked one of that name, or a new one. */
static bool make_room(struct control *control, struct change *change, struct secret_id id,
                      struct stored_secret **secret)
{
    const struct state *state = &control->state;
    if (!name_is_valid(slice_of(id.name)))
        return CHANGE_FAIL(change, CHANGE_INVALID, "a secret's name has " NAME_RULES);
    if (!secret_check_owner(control, change, id))
        return false;
    struct stored_secret *known = state_secret(state, secret_label(id.name, id.owner).text);
    if (known && known->fetcher.is_elsewhere && !secret_is_revoked(known))
        return CHANGE_FAIL(change, CHANGE_REFUSED,
                           "'%s' needs no adding: the policy says where its keys come from", id.name);
    if (known && known->record.key)
        return CHANGE_FAIL(change, CHANGE_REFUSED,
                           "a key named '%s' is already stored; replace it with `keygate secret rotate %s`",
                           known->label.text, words_for(id).text);

    if (state->policy && !policy_credential(state->policy, id.name))
        error_format(&change->warning, "the policy has no [credential %s], so nothing can use this key yet",
                     id.name);
    *secret = known ? known : stored_secret_new(id.name, id.owner);
    return *secret || CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
}

bool change_secrets_add(struct control *control, struct change *change, const struct new_key *keys,
                        size_t count, millis expires)
{
    struct arrival *arrivals = calloc(count, sizeof *arrivals);
    if (!arrivals)
        return CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        arrivals[i].key = keys[i].key;
        ok = make_room(control, change, keys[i].id, &arrivals[i].secret);
    }
    ok = ok && install(control, change, arrivals, count, expires, "secret.add", false);
    for (size_t i = 0; !ok && i < count; i++) {
        if (arrivals[i].secret && !arrivals[i].secret->link.list)
            free(arrivals[i].secret);
    }
    free(arrivals);
    return ok;
}

static bool has_owners(const struct state *state, const char *name)
{
    LIST_EACH(link, &state->secrets) {
        const struct secret_record *record = &CONTAINER_OF(link, struct stored_secret, link)->record;
        if (record->owner[0] && record->key && strcmp(record->name, name) == 0)
            return true;
    }
    return false;
}

static struct stored_secret *require_secret(const struct control *control, struct change *change,
                                            struct secret_id id)
{
    struct secret_label label = secret_label(id.name, id.owner);
    struct stored_secret *secret = state_secret(&control->state, label.text);
    if (!secret && !id.owner[0] && has_owners(&control->state, id.name))
        (void)CHANGE_FAIL(
            change, CHANGE_NOT_FOUND,
            "each key of '%s' has an owner: name one with --owner, or stop them all with `keygate pause --credential %s`",
            id.name, id.name);
    else if (!secret)
        (void)CHANGE_FAIL(change, CHANGE_NOT_FOUND,
                          "there is no secret named '%s'; `keygate secret list` shows them", label.text);
    return secret;
}

/* Whether the stored expiry is only the one that the stored key states, as a certificate or an AWS session
 * does. A new key must not inherit that. */
static bool has_own_expiry(const struct control *control, const struct stored_secret *secret)
{
    const struct credential *credential = credential_of(control, secret);
    if (!credential || !secret->record.is_material || !secret->record.key)
        return false;
    struct buffer text = { 0 };
    struct key_parts parts;
    struct error ignored; /* the expiry then stays, which is safe */
    secret_append_to(secret->record.key, &text);
    bool is_its_own = material_read(credential, buffer_slice(&text), &parts, &ignored) &&
                      parts.expires == expiry_time(secret->record.expires);
    key_parts_free(&parts);
    buffer_free(&text);
    return is_its_own;
}

bool change_secret_rotate(struct control *control, struct change *change, struct secret_id id,
                          struct slice key, millis expires, bool cut)
{
    struct stored_secret *secret = require_secret(control, change, id);
    if (!secret)
        return false;
    const char *name = secret->label.text;
    if (secret_is_revoked(secret))
        return CHANGE_FAIL(change, CHANGE_REFUSED,
                           "'%s' was revoked; store a new key with `keygate secret add %s`", name,
                           words_for(id).text);
    if (secret->fetcher.is_elsewhere && !secret->fetcher.is_used)
        return CHANGE_FAIL(
            change, CHANGE_REFUSED,
            "the tokens of '%s' are captured, so keygate has no others; `keygate secret revoke %s` ends them",
            name, name);
    if (expires == EXPIRY_UNCHANGED && has_own_expiry(control, secret))
        expires = NEVER;
    if (expires == EXPIRY_UNCHANGED && secret->record.expires <= clock_wall())
        return CHANGE_FAIL(change, CHANGE_REFUSED,
                           "'%s' has expired; give the new key an --expires, which may be 'never'", name);
    return install(control, change, &(struct arrival){ .secret = secret, .key = key }, 1,
                   expires == EXPIRY_UNCHANGED ? secret->record.expires : expires, "secret.rotate", cut);
}

/* While the workers are suspended. */
static void erase(struct control *control, struct stored_secret *secret)
{
    logins_end(control, secret->label.text);
    if (!secret_is_revoked(secret) || secret->is_revoked_here_alone)
        secret->record.revoked_through = control->state.last_serial;
    fetcher_note_revocation(secret);
    state_replace_key(&control->state, secret, NULL);
    fetcher_restart(control, secret);
    secret->record.is_sourced = secret->is_unstored = false;
}

/* Revoking twice stores it again, which is how a revocation that the store missed is made durable. */
bool change_secret_revoke(struct control *control, struct change *change, struct secret_id id)
{
    struct stored_secret *secret = require_secret(control, change, id);
    if (!secret)
        return false;
    fetcher_revoke(control, secret);
    workers_suspend(control->workers);
    erase(control, secret);
    change->streams_cut = workers_resume(control->workers);

    store_begin(control->store);
    store_put_secret(control->store, &secret->record);
    bool ok = commit_restriction(
        control, change,
        (struct admin_action){ .action = "secret.revoke", .target = id.name, .owner = id.owner });
    revocations_add_secret(control, &secret->record);
    revocations_save(control, change, ok);
    secret->is_revoked_here_alone = !ok;
    captures_sweep(control);
    fetcher_advance(control, secret);
    if (!id.owner[0] && !change->warning.text[0] && has_owners(&control->state, id.name))
        error_format(&change->warning,
                     "owners' keys of '%s' are not revoked; `keygate pause --credential %s` stops them all",
                     id.name, id.name);
    return ok;
}

/* All that is one owner's, whether or not it has ended. */
struct estate {
    struct arena arena;
    struct {
        struct stored_secret **items;
        size_t count;
    } secrets;
    struct {
        struct sandbox **items;
        size_t count;
    } sandboxes;
};

static void survey_estate(const struct state *state, const char *owner, struct estate *estate)
{
    LIST_EACH(link, &state->secrets) {
        struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        if (strcmp(secret->record.owner, owner) == 0)
            ARENA_PUSH(&estate->arena, &estate->secrets, secret);
    }
    LIST_EACH(link, &state->sandboxes) {
        struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        if (strcmp(sandbox->record.owner, owner) == 0)
            ARENA_PUSH(&estate->arena, &estate->sandboxes, sandbox);
    }
}

static bool end_estate(struct control *control, struct change *change, const struct revoked_owner *record,
                       const struct estate *estate)
{
    const char *owner = record->name;
    for (size_t i = 0; i < estate->secrets.count; i++)
        fetcher_revoke(control, estate->secrets.items[i]);
    workers_suspend(control->workers);
    for (size_t i = 0; i < estate->secrets.count; i++)
        erase(control, estate->secrets.items[i]);
    for (size_t i = 0; i < estate->sandboxes.count; i++)
        estate->sandboxes.items[i]->record.revoked = true;
    change->streams_cut = workers_resume(control->workers);

    store_begin(control->store);
    for (size_t i = 0; i < estate->secrets.count; i++)
        store_put_secret(control->store, &estate->secrets.items[i]->record);
    for (size_t i = 0; i < estate->sandboxes.count; i++)
        store_update_sandbox(control->store, &estate->sandboxes.items[i]->record);
    store_put_revoked_owner(control->store, record);
    bool ok =
        commit_restriction(control, change,
                           (struct admin_action){ .action = "owner.revoke",
                                                  .target = owner,
                                                  .owner = owner,
                                                  .detail = owner_is_barred(record) ? "barred" : NULL });
    revocations_add_owner(control, record);
    for (size_t i = 0; i < estate->secrets.count; i++)
        revocations_add_secret(control, &estate->secrets.items[i]->record);
    for (size_t i = 0; i < estate->sandboxes.count; i++)
        revocations_add_sandbox(control, estate->sandboxes.items[i], NULL);
    revocations_save(control, change, ok);
    captures_sweep(control);
    for (size_t i = 0; i < estate->secrets.count; i++) {
        estate->secrets.items[i]->is_revoked_here_alone = !ok;
        fetcher_advance(control, estate->secrets.items[i]);
    }
    return ok;
}

bool change_owner_revoke(struct control *control, struct change *change, const char *owner,
                         struct owner_revoking how)
{
    struct estate estate = { 0 };
    struct revoked_owner record = revoked_owners_find(&control->revoked_owners, owner);
    record.revoked = millis_max(clock_wall(), record.revoked + 1);
    if (how.bars && !owner_is_barred(&record))
        record.barred = record.revoked;
    survey_estate(&control->state, owner, &estate);
    logins_end_for_owner(control, owner);
    bool has_nothing = estate.secrets.count + estate.sandboxes.count == 0;
    bool ok =
        (!estate.arena.failed || CHANGE_FAIL(change, CHANGE_FAILED, "out of memory")) &&
        (!has_nothing || how.bars || how.may_have_logins ||
         CHANGE_FAIL(change, CHANGE_NOT_FOUND, "no secret or sandbox has the owner '%s'", owner)) &&
        (revoked_owners_merge(control, &record) || CHANGE_FAIL(change, CHANGE_FAILED, "out of memory")) &&
        end_estate(control, change, &record, &estate);
    if (ok && has_nothing && !change->warning.text[0])
        error_format(&change->warning, "no secret or sandbox has the owner '%s', so check its spelling",
                     owner);
    arena_free(&estate.arena);
    return ok;
}
