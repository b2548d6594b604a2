/* Whether one rule's conditions hold. */
#pragma once

#include "keygate/policy/decide.h"

/* `address` may be NULL. */
enum mismatch rule_match(const struct rule *rule, const struct request *request,
                         const struct reading *reading, const struct candidate *address);
bool rule_lists_method(const struct rule *rule, struct slice method);
