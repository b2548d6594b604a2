/* Where one key may go, and how it is put into a request. The key itself is not here. */
#pragma once

#include "keygate/base/budget.h"
#include "keygate/http/host_pattern.h"
#include "keygate/http/query.h"
#include "keygate/keys/frame.h"
#include "keygate/keys/identity.h"
#include "keygate/keys/place.h"
#include "keygate/keys/source.h"
#include "keygate/keys/types.h"

struct credential {
    const char *name;
    struct host_patterns hosts;
    struct strings variables;
    const char *prefix;
    struct places places;
    struct places foreign_places; /* further places to watch, beside `places` and Authorization */
    bool allows_foreign;
    bool adds;
    struct frame added_frame;
    struct rate rate;
    struct budgets budgets;
    struct strings git_hosts; /* where git is set up to log in with the placeholder; each may have a port */
    const char *git_user;

    bool is_per_owner;
    enum credential_type type;
    void *settings; /* what the type's own keys were read into; only its file knows the struct */
    struct sourcing sourcing;
    struct minting minting;
    struct digest fetcher_fingerprint; /* changes with any of those four */
    struct strings captured_fields;    /* JSON pointers */
    struct strings shown_claims;       /* pointers to what a captured JWT's placeholder repeats of it */
    struct host_patterns issuers;      /* the hosts that those are captured from */
};

static inline bool credential_is_captured(const struct credential *credential)
{
    return credential->sourcing.from == FROM_CAPTURE;
}

/* Such a credential has no placeholder, and so no variables or places. */
static inline bool credential_is_certificate(const struct credential *credential)
{
    return credential->type == TYPE_CLIENT_CERTIFICATE;
}

/* Whether its key must be fetched, minted or taken apart, unlike one that is sent as it was stored. */
static inline bool credential_is_fetched(const struct credential *credential)
{
    return !credential_is_captured(credential) &&
           (credential->type != TYPE_STATIC || credential->sourcing.from != FROM_STORE);
}

struct credentials {
    const struct credential **items;
    size_t count;
};

/* Whether the key may travel to this origin. */
bool credential_is_bound(const struct credential *credential, const struct origin *origin);
/* Whether keys at this origin are the credential's concern: where it is bound, and on port 80 of those hosts.
 */
bool credential_guards(const struct credential *credential, const struct origin *origin);
/* Whether it is bound to the host on any port, or comes from it, so that the host may know its key. */
bool credential_names_host(const struct credential *credential, const struct host *host);
bool credential_has_placeholder(const struct credential *credential, const struct identity *identity,
                                struct slice text);

bool credentials_contain(struct credentials credentials, const struct credential *credential);
/* The first that is a client certificate, or NULL. */
const struct credential *credentials_find_certificate(struct credentials credentials);
/* Whether a body that starts with `start` must be held: some credential has a place in it, or signs it. */
bool credentials_need_body(struct credentials credentials, const struct request *request, struct slice start);
/* Whether a field of this name is some credential's place at this origin. */
bool credentials_use_field(struct credentials credentials, const struct origin *origin, struct slice name);
/* Whether the cookie of exactly this name is some credential's place at this origin. */
bool credentials_use_cookie(struct credentials credentials, const struct origin *origin, struct slice name);
/* Whether some credential has a place in WebSocket messages to this origin. */
bool credentials_use_messages(struct credentials credentials, const struct origin *origin);
/* As credentials_use_field(), for a query parameter. */
bool credentials_use_parameter(struct credentials credentials, const struct origin *origin,
                               const struct parameter *parameter);
/* Overwrites with asterisks whatever stands in some credential's place in `body`, a decoded copy of the
 * request's. False if a place cannot be told, as in JSON that is cut short. */
MUST_USE bool credentials_mask_body(struct credentials credentials, const struct request *request, char *body,
                                    size_t len);
/* The part of the request's path where a key would stand, or an empty slice. */
struct slice credentials_find_in_path(struct credentials credentials, const struct request *request);
