/* Values as the admin API shows them. */
#pragma once

#include "keygate/base/units.h"
#include "keygate/policy/diagnostics.h"

#include <jansson.h>
#include <sys/types.h>

/* Never NULL for want of valid UTF-8, as json_string() would be. */
json_t *view_text(struct slice text);
/* RFC 3339, or null for 0 and NEVER. */
json_t *view_time(millis time);
/* Adds `errors` and `warnings`: arrays of { file, line, message }. */
void view_diagnostics(const struct diagnostics *diagnostics, json_t *object);

struct actor {
    char text[80];
};

/* A local user, as the audit log names them. */
struct actor view_actor(uid_t uid);
