/* The issuers that a policy trusts, and the rights that it gives for their tokens' claims. */
#pragma once

#include "keygate/base/arena.h"
#include "keygate/base/error.h"
#include "keygate/base/rights.h"

#include <jansson.h>

/* It holds if the claim, or an item of a claim that is a list, matches one of the patterns. */
struct claim_test {
    const char *claim; /* a name, or a JSON pointer */
    struct strings patterns;
};

struct claim_tests {
    struct claim_test *items;
    size_t count;
};

struct issuer {
    const char *name, *url;
    struct strings audiences;
    struct claim_tests tenant; /* empty if the issuer is private */
    bool trusts_email, trusts_iat;
    const char *jwks_url, *jwks_file, *ca; /* each may be NULL */
    millis refresh, outage;

    /* For `keygate login`. */
    const char *client_id, *public_secret; /* each may be NULL */
    struct strings scopes;
    unsigned login_port;
};

/* An [identity]. Its owner, profiles and values are templates, in which {CLAIM} stands for a claim. */
struct mapping {
    const char *name;
    const struct issuer *issuer;
    struct claim_tests tests;
    const char *domain; /* or NULL */
    enum role role;
    const char *owner, *only_for; /* the second may be NULL */
    struct strings profiles, values;
    bool self_approves, shares_owners;
    millis max_ttl;
};

struct identities {
    struct {
        const struct issuer **items;
        size_t count;
    } issuers;
    struct {
        const struct mapping **items;
        size_t count;
    } mappings;
};

/* Who the bearer of a token is. */
struct bearer {
    const struct mapping *mapping;
    char owner[NAME_SIZE];
    struct rights rights;
};

/* NULL if none has this URL. */
const struct issuer *identities_find_issuer(const struct identities *identities, struct slice url);
/* The token's e-mail address if the issuer vouches for it, and otherwise empty. */
struct slice issuer_verified_email(const struct issuer *issuer, const json_t *claims);
/*
 * Applies the first [identity] that fits the claims of a verified token. Unless `role` is ROLES, only those
 * with that role count.
 */
MUST_USE bool identities_map(const struct identities *identities, const struct issuer *issuer,
                             const json_t *claims, enum role role, struct bearer *bearer,
                             struct error *error);

/* Whether the two make their owners from the same claims in the same way, so that one name is one bearer. */
bool mappings_name_alike(const struct mapping *one, const struct mapping *other);
/* The text with which all of its owners start. */
struct slice mapping_owner_prefix(const struct mapping *mapping);
