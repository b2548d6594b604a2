/* The owners who have been revoked, whose earlier logins are over, and those of them who are barred. */
#pragma once

#include "keygate/base/list.h"
#include "keygate/store/revoked_owners.h"

#include <pthread.h>

#define LOGIN_UNDATED ((millis)0) /* the time of a login that may be of any age */

struct control;
struct change;

struct revoked_owner_link {
    struct link link;
    struct revoked_owner record;
};

/* A zeroed one is empty. */
struct revoked_owners {
    struct list all;
    pthread_mutex_t lock; /* the control thread takes it to change them, and other threads to read */
};

static inline bool owner_is_barred(const struct revoked_owner *owner)
{
    return owner->barred > owner->lifted;
}

/* All its times are 0 if the owner was never revoked. Any thread may call it. */
struct revoked_owner revoked_owners_find(struct revoked_owners *owners, const char *name);
/* Why a login that this owner made at that time is refused, or NULL if it is not. Any thread may call it. */
const char *revoked_owners_refuse(struct revoked_owners *owners, const char *name, millis logged_in);
/* Puts in force whichever of its times are later than those known. False without memory. */
MUST_USE bool revoked_owners_merge(struct control *control, const struct revoked_owner *record);
MUST_USE bool revoked_owners_load(struct control *control, struct error *error);
void revoked_owners_free(struct revoked_owners *owners);

/* Fails if the owner is barred. `name` may be empty. */
MUST_USE bool require_unbarred(struct control *control, struct change *change, const char *name);
/* Lets the owner log in again. Logins from before now stay refused. */
MUST_USE bool change_bar_lift(struct control *control, struct change *change, const char *name);
