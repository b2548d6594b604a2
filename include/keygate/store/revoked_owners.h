/* What `revoke --owner` leaves behind. Each time only grows, so of two copies the later times stand. */
#pragma once

#include "keygate/store/store.h"

struct revoked_owner {
    char name[NAME_SIZE];
    millis revoked;        /* logins from before this are over */
    millis barred, lifted; /* 0 if never; the bar holds while `barred` is the later */
};

/* `visit` returns false when out of memory. */
MUST_USE bool store_each_revoked_owner(struct store *store,
                                       bool (*visit)(void *context, const struct revoked_owner *owner),
                                       void *context, struct error *error);
/* Stores the record, in place of any of that name. */
void store_put_revoked_owner(struct store *store, const struct revoked_owner *owner);
