/* Where a credential's secret comes from, and what must be done with it before a request can carry it. */
#pragma once

#include "keygate/base/arena.h"
#include "keygate/base/hmac.h"
#include "keygate/base/units.h"

struct sourcing {
    enum key_source { FROM_STORE, FROM_FILE, FROM_VARIABLE, FROM_COMMAND, FROM_CAPTURE } from;
    struct strings words; /* a path, a variable's name, or a program and its arguments */
    const char *folder;   /* where a command runs */
    millis refresh, timeout;
    const char *field, *expiry_field; /* JSON pointers, or NULL */
};

const char *key_source_name(enum key_source from);

/* Where a type that mints gets and revokes tokens, and its OAuth client if it has one. Unset is NULL or
 * empty. */
struct minting {
    const char *token_url, *revoke_url;
    struct strings scopes;
    millis lifetime; /* of a token whose provider gives none */

    const char *client_id, *auth_url, *device_url;
    enum { GRANT_UNSTATED, GRANT_REFRESH_TOKEN, GRANT_CLIENT_CREDENTIALS } grant;
    bool sends_secret_in_body;
    struct strings token_parameters; /* NAME=VALUE */
};
