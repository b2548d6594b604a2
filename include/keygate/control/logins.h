/*
 * Getting an OAuth credential's first tokens from a person, by the device flow (RFC 8628) or by a redirect
 * with PKCE (RFC 7636). The command that began a login drives it, by asking how it stands; unasked, it
 * lapses.
 */
#pragma once

#include "keygate/control/changes.h"

#define LOGIN_CALLBACK "/callback"
#define LOGIN_PATIENCE (15 * SECOND)

struct login_order {
    struct secret_id secret;
    struct slice client_secret; /* empty for a public client */
    const char *redirect_uri;   /* NULL for the device flow */
    millis expires;             /* of the secret, or EXPIRY_UNCHANGED */
};

/* A new login ends any other for the same secret. `*id` is the caller's to json_decref(). */
MUST_USE bool login_begin(struct control *control, struct change *change, const struct login_order *order,
                          json_t **id);
/*
 * `code` is what the redirect brought, or empty. The result, which is the caller's, has `state` ("starting",
 * "waiting" or "done") and, once they are known, `url` and `user_code`. NULL if the login has failed.
 */
MUST_USE json_t *login_advance(struct control *control, struct change *change, const char *label,
                               const char *id, struct slice code);
void logins_end(struct control *control, const char *label);
void logins_end_for_owner(struct control *control, const char *owner);
/* Ends those that were last asked about before this time on the steady clock. */
void logins_sweep(struct control *control, millis before);
