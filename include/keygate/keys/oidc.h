/* Reading the tokens of an OpenID Connect issuer (RFC 7519), and the public keys that check them (RFC 7517).
 */
#pragma once

#include "keygate/base/error.h"
#include "keygate/base/view.h"

#include <openssl/types.h>

#define OIDC_DISCOVERY_PATH "/.well-known/openid-configuration"
/* By how much an issuer's clock may differ from ours. */
#define OIDC_LEEWAY (30 * SECOND)

enum { OIDC_TOKEN_MAX = 12 * 1024, OIDC_KEYS_MAX = 100, OIDC_SUBJECT_MAX = 255 };

/* One of RFC 7518's signatures with a public key, or EdDSA. */
struct oidc_algorithm;

struct oidc_token {
    json_t *header, *claims;
    const struct oidc_algorithm *algorithm;
    struct slice signed_text; /* borrowed from the token's text */
    struct buffer signature;
};

struct oidc_key {
    EVP_PKEY *key;
    json_t *fields; /* as the issuer published them */
};

/* A zeroed one is empty. */
struct oidc_keys {
    struct oidc_key items[OIDC_KEYS_MAX];
    size_t count;
};

/* Whether the text has three parts between dots, as no admin token has. */
bool oidc_looks_like_token(struct slice text);
/*
 * Takes a token apart, and believes none of it. Gives NULL, or why it is refused; no such cause quotes the
 * token. `token` needs oidc_token_free() either way.
 */
MUST_USE const char *oidc_token_read(struct slice text, struct oidc_token *token);
void oidc_token_free(struct oidc_token *token);
bool oidc_token_is_for(const struct oidc_token *token, const char *audience);
/* A claim that is a time. 0 if it is missing, or is not one. */
millis oidc_token_time(const struct oidc_token *token, const char *claim);
/* Gives NULL if it has a subject and is valid at `now`, or else why not. */
MUST_USE const char *oidc_token_check_claims(const struct oidc_token *token, millis now);

/* Fills an empty set with the signing keys of a JWKS. It passes over any that is weak or of an unknown kind.
 */
MUST_USE bool oidc_keys_read(const json_t *document, struct oidc_keys *keys, struct error *error);
void oidc_keys_free(struct oidc_keys *keys);

enum oidc_signature { SIGNATURE_GOOD, SIGNATURE_BAD, SIGNATURE_WRONG_KIND, SIGNATURE_UNKNOWN_KEY };

/* The key says which algorithms it is for, and the token only chooses among those. */
enum oidc_signature oidc_token_verify(const struct oidc_token *token, const struct oidc_keys *keys);

/* Appends the address of the issuer's discovery document. */
void oidc_write_discovery_url(const char *issuer, struct buffer *out);
/* Whether it is an https:// URL that can be requested and shown as it is. */
bool oidc_url_is_safe(struct slice url);
/* Fails unless the discovery document is this issuer's own (OpenID Connect Discovery, section 4.3). */
MUST_USE bool oidc_check_discovery(const json_t *document, const char *issuer, struct error *error);
