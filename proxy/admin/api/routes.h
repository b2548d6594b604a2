/* The admin API's routes, and who may use each. */
#pragma once

#include "handlers.h"

/* An admin may use all that are not LOCAL. A handler holds the other roles to their scope. */
enum route_trait {
    APPROVER = 1 << ROLE_APPROVER,
    VIEWER = 1 << ROLE_VIEWER,
    ISSUER = 1 << ROLE_ISSUER,
    DEVELOPER = 1 << ROLE_DEVELOPER,
    ANY_ROLE = APPROVER | VIEWER | ISSUER | DEVELOPER,
    LOCAL = 1 << ROLES,      /* not over TCP */
    CHANGES = LOCAL << 1,    /* so it runs under the fleet's lock, and its reply waits for every node */
    SEARCHES = CHANGES << 1, /* its handler only checks the input, and traffic_search() makes the reply */
    NO_TOKEN_NEEDED = SEARCHES << 1, /* its input has a code or a login, which its handler checks */
};

struct route_entry {
    const char *method, *path;
    handler *handle;
    unsigned traits;
    const char *inputs; /* the keys that it takes: strings, but !booleans and [arrays */
};

/* Sets the call's name. It fails unless there is such a route, and it takes this requester and these inputs.
 */
MUST_USE bool route_find(struct call *call, const struct admin_call *request,
                         const struct route_entry **route);
