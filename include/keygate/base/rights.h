/* What the bearer of a token may do with the admin API. */
#pragma once

#include "keygate/base/name.h"
#include "keygate/base/units.h"

enum role { ROLE_ADMIN, ROLE_APPROVER, ROLE_VIEWER, ROLE_ISSUER, ROLE_DEVELOPER, ROLES };

#define ROLE_WORDS "admin, approver, viewer, issuer or developer"

/* Ends with NULL. */
extern const char *const role_names[];

/* The role with this name. False if there is none. */
MUST_USE bool role_parse(struct slice text, enum role *role);

/* The longest ttl that a developer may give a sandbox, unless their rights name another. */
#define DEVELOPER_TTL DAY

struct rights {
    enum role role;
    char owner[NAME_SIZE];         /* a developer's own, or the one to whom an approver is held; or empty */
    char profiles[16 * NAME_SIZE]; /* an issuer's or a developer's, with commas */
    char values[1024];             /* those that a developer cannot choose, as a line of NAME=VALUE each */
    bool self_approves;            /* a developer may approve their own sandboxes' requests */
    millis max_ttl;                /* 0 stands for DEVELOPER_TTL */
};

bool rights_list_profile(const struct rights *rights, const char *profile);
