/* Whether one rule matches all that another does. When in doubt, it does not. */
#pragma once

#include "keygate/policy/rule.h"

/* By host, method and path alone. */
bool rule_spans(const struct rule *wide, const struct rule *narrow);
/* Whether it has any condition beside those three. */
bool rule_has_finer_conditions(const struct rule *rule);
/* By all conditions. */
bool rule_covers(const struct rule *wide, const struct rule *narrow);
