/* What keygate says to a provider to get and revoke tokens, and what it makes of the answers. Requests are
 * packed requests. */
#pragma once

#include "keygate/base/view.h"
#include "keygate/keys/material.h"

/* Whether requests carry a token that keygate gets from a provider, and not the secret itself. */
bool credential_mints(const struct credential *credential);

MUST_USE bool mint_write_request(const struct credential *credential, const struct secret *material,
                                 const struct key_parts *parts, millis now, struct buffer *packed_request);
/* False if there is nothing that could be revoked, or nowhere to say so. */
MUST_USE bool mint_write_revocation(const struct credential *credential, const struct key_parts *parts,
                                    struct buffer *packed_request);

/*
 * Fills in PART_SENT, its expiry, and any PART_REFRESH_TOKEN, which is set even on failure since the old one
 * may be spent. `answer` may be NULL. `minted` needs key_parts_free() whatever the outcome.
 */
MUST_USE bool mint_read_answer(enum credential_type type, millis lifetime, int status, const json_t *answer,
                               millis asked, struct key_parts *minted, struct error *error);
/* The provider's own words for a failure. It is false, like FAIL. */
MUST_USE bool mint_read_failure(int status, const json_t *answer, struct error *error);
