/* The messages by which a person lets keygate have OAuth tokens: RFC 8628's, or RFC 6749's with PKCE. */
#pragma once

#include "keygate/keys/mint.h"

struct consent {
    struct secret *client_secret; /* or NULL */
    char *redirect_uri;           /* NULL in the device flow */
    struct secret *proof;         /* PKCE's verifier, or the device code */
    json_t *url, *user_code;      /* for the person; NULL until they are known */
    millis interval;              /* between two questions */
};

/* `consent` must be zeroed, and needs consent_free() whatever the outcome. */
MUST_USE bool consent_begin(struct consent *consent, const struct minting *minting,
                            struct slice client_secret, const char *redirect_uri, const char *state,
                            struct error *error);
void consent_free(struct consent *consent);

/* The next call to the provider: for a device code, or for tokens. `code` is what a redirect brought. */
MUST_USE bool consent_write_question(const struct consent *consent, const struct minting *minting,
                                     struct slice code, struct buffer *packed_request);
MUST_USE bool consent_read_device(struct consent *consent, int status, const json_t *answer,
                                  struct error *error);
/* Whether the answer says only that the person has yet to decide. */
bool consent_is_pending(struct consent *consent, const json_t *answer);
/* The secret to store, as material_read() takes it. */
void consent_write_secret(const struct consent *consent, const struct secret *refresh_token,
                          struct buffer *out);

enum refresh_token_call { REFRESH_TOKEN_USE, REFRESH_TOKEN_REVOKE };

/* The request for new tokens (RFC 6749, section 6), or for none ever again (RFC 7009). */
MUST_USE bool consent_write_refresh_token_call(const struct minting *minting, enum refresh_token_call call,
                                               struct slice client_secret, struct slice refresh_token,
                                               struct buffer *packed_request);
