/* A person's leave, given in advance, for more requests like one that they approved. */
#pragma once

#include "keygate/base/list.h"
#include "keygate/base/name.h"
#include "keygate/policy/rule.h"

#include <stdatomic.h>

#define USES_UNCOUNTED (-1)

enum { ACTOR_SIZE = 128 };

/* A rule's name or, where no rule matches, METHOD ORIGIN. Only the second has a space. */
struct scope {
    char text[HOST_SIZE + 64];
};

struct grant {
    struct link link;
    uint64_t id, sandbox_id;
    struct scope scope;
    enum effect effect; /* it covers none above this */
    millis created, expires;
    _Atomic int64_t uses_left;
    bool is_revoked;
    char granted_by[ACTOR_SIZE];
};

/* `rule` may be NULL. Empty if there is no memory. */
struct scope scope_of(const struct rule *rule, struct slice method, const struct origin *origin);

static inline bool grant_is_live(const struct grant *grant, millis now)
{
    return !grant->is_revoked && now < grant->expires && grant->uses_left != 0;
}
