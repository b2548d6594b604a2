/*
 * What `keygate login` keeps for one server, as a JSON object in a file of its own:
 *
 *     server, roots                      the server's URL, and the file of more roots to trust, if any
 *     issuer, client_id, public_secret   what the server said at the login; it is never asked again
 *     token_url, revoke_url              from the issuer's discovery document
 *     id_token, refresh_token            only the first is ever sent to the server
 *     subject, logged_in, renew_at, expires, role
 */
#pragma once

#include "keygate/admin/remote.h"

/* Where the login for this server is, or would be. */
MUST_USE bool saved_login_path(const struct remote *remote, struct file_path *path, struct error *error);
/* NULL on failure. */
MUST_USE json_t *saved_login_read(const char *path, struct error *error);
/* Saves a new login for the server, and makes that the default one. */
MUST_USE bool saved_login_add(const struct remote *remote, const json_t *login, struct error *error);
/* Removes it, and asks the provider to end it. `warning` is set if that was not done. */
MUST_USE bool saved_login_remove(const struct remote *remote, struct error *warning, struct error *error);
/* The latest login, or NULL if there is none. */
json_t *saved_login_default(void);
/* The remote's login, refreshed first if that is due. NULL on failure. */
MUST_USE json_t *saved_login_use(const struct remote *remote, struct error *error);

/*
 * Takes the tokens from a token endpoint's answer. It fails unless the ID token is from the login's issuer,
 * for its client alone, and with the `nonce` unless that is NULL.
 */
MUST_USE bool saved_login_take_tokens(json_t *login, int status, const json_t *answer, const char *nonce,
                                      struct error *error);

/* Sends a packed request to an identity provider, over TLS. `*answer` is NULL if the body is not JSON. */
MUST_USE bool provider_ask(struct slice packed_request, const char *roots, int *status, json_t **answer,
                           struct error *error);
