/* Writes the forms and requests by which keygate calls a provider. */
#pragma once

#include "keygate/keys/material.h"

/* With spaces between them. */
void minting_write_scopes(const struct minting *minting, struct buffer *out);

/* Adds NAME=VALUE to a form or a query. An empty value adds nothing. */
void form_add(struct buffer *form, const char *name, struct slice value);
void form_add_secret(struct buffer *form, const char *name, const struct secret *secret);
void form_add_scopes(struct buffer *form, const struct minting *minting);
void form_add_parameters(struct buffer *form, const struct minting *minting);

/* Takes over both buffers, either of which may be empty. */
MUST_USE bool call_write(const char *method, const char *url, const char *type, struct buffer *authorization,
                         struct buffer *body, struct buffer *packed_request);
/* Takes over `form`, and adds the client's login (RFC 6749, section 2.3.1). `client_secret` may be NULL. */
MUST_USE bool oauth_write_call(const struct minting *minting, const char *url, struct buffer *form,
                               const struct secret *client_secret, struct buffer *packed_request);
/* The `write_revocation` of RFC 7009, by which revoking a refresh token should end its access tokens too. */
MUST_USE bool oauth_write_revocation(const struct credential *credential, const struct key_parts *parts,
                                     struct buffer *packed_request);
