/* Narrows a policy's credentials to those that can concern a request, in a time that does not grow with them.
 */
#pragma once

#include "keygate/base/table.h"
#include "keygate/keys/credential.h"

/* A place outside the body, and the type of the credentials that have it. */
struct shared_place {
    const struct place *place;
    enum credential_type type;
};

/* A zeroed one has no credentials. */
struct credential_index {
    struct table by_name;         /* of hosts, and of domains with a wildcard */
    struct credentials elsewhere; /* for a host that is under none of those */
    struct {
        struct shared_place *items;
        size_t count;
    } places; /* of all credentials but those that are captured, each once */
};

/* Its memory is the arena's, except what credential_index_free() gives back. */
void credential_index_build(struct credential_index *index, struct credentials all, struct arena *arena);
void credential_index_free(struct credential_index *index);

/*
 * In their first order, all credentials with a pattern that names this host, all that are captured, and
 * perhaps a few more.
 */
struct credentials credentials_near(const struct credential_index *index, const struct host *host);
