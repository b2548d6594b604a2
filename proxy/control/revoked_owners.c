#include "keygate/control/revoked_owners.h"

#include "commit.h"
#include "revocations.h"

#include "keygate/control/tokens.h"
#include "keygate/os/clock.h"

#include <stdio.h>
#include <stdlib.h>

static struct revoked_owner *find(const struct revoked_owners *owners, const char *name)
{
    LIST_EACH(link, &owners->all) {
        struct revoked_owner *record = &CONTAINER_OF(link, struct revoked_owner_link, link)->record;
        if (strcmp(record->name, name) == 0)
            return record;
    }
    return NULL;
}

struct revoked_owner revoked_owners_find(struct revoked_owners *owners, const char *name)
{
    struct revoked_owner copy = { 0 };
    snprintf(copy.name, NAME_SIZE, "%s", name);
    pthread_mutex_lock(&owners->lock);
    const struct revoked_owner *known = find(owners, name);
    if (known)
        copy = *known;
    pthread_mutex_unlock(&owners->lock);
    return copy;
}

const char *revoked_owners_refuse(struct revoked_owners *owners, const char *name, millis logged_in)
{
    struct revoked_owner owner = revoked_owners_find(owners, name);
    if (owner_is_barred(&owner))
        return "its owner is barred";
    if (owner.revoked == 0 || logged_in > owner.revoked)
        return NULL;
    if (logged_in == LOGIN_UNDATED)
        return "its owner was once revoked, and it has no 'auth_time' to show a later login; log in again, or "
               "ask an admin about the issuer's 'trust_iat'";
    return "its owner was revoked after this login";
}

bool revoked_owners_merge(struct control *control, const struct revoked_owner *record)
{
    struct revoked_owners *owners = &control->revoked_owners;
    struct revoked_owner *known = find(owners, record->name);
    struct revoked_owner_link *added = known ? NULL : calloc(1, sizeof *added);
    if (!known && !added)
        return false;
    pthread_mutex_lock(&owners->lock);
    if (known) {
        known->revoked = millis_max(known->revoked, record->revoked);
        known->barred = millis_max(known->barred, record->barred);
        known->lifted = millis_max(known->lifted, record->lifted);
    } else {
        added->record = *record;
        list_append(&owners->all, &added->link);
    }
    pthread_mutex_unlock(&owners->lock);
    if (control->tokens)
        tokens_end_for_owner(control->tokens, record);
    return true;
}

static bool merge_stored(void *control, const struct revoked_owner *record)
{
    return revoked_owners_merge(control, record);
}

bool revoked_owners_load(struct control *control, struct error *error)
{
    return store_each_revoked_owner(control->store, merge_stored, control, error);
}

void revoked_owners_free(struct revoked_owners *owners)
{
    for (struct link *link; (link = list_pop(&owners->all));)
        free(CONTAINER_OF(link, struct revoked_owner_link, link));
}

bool require_unbarred(struct control *control, struct change *change, const char *name)
{
    struct revoked_owner owner = revoked_owners_find(&control->revoked_owners, name);
    return !owner_is_barred(&owner) ||
           CHANGE_FAIL(change, CHANGE_REFUSED,
                       "the owner '%s' is barred; an admin can end that with `keygate bar lift %s`", name,
                       name);
}

bool change_bar_lift(struct control *control, struct change *change, const char *name)
{
    struct revoked_owner owner = revoked_owners_find(&control->revoked_owners, name);
    if (!owner_is_barred(&owner))
        return CHANGE_FAIL(change, CHANGE_NOT_FOUND, "'%s' is not barred; `keygate bar list` shows who is",
                           name);
    owner.lifted = owner.revoked = millis_max(clock_wall(), owner.revoked + 1);
    store_begin(control->store);
    store_put_revoked_owner(control->store, &owner);
    if (!commit_permission(control, change,
                           (struct admin_action){ .action = "owner.unbar", .target = name, .owner = name }))
        return false;
    revocations_add_owner(control, &owner);
    revocations_save(control, change, true);
    return revoked_owners_merge(control, &owner);
}
