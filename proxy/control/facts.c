#include "keygate/control/facts.h"

struct facts facts_gather(const struct sandbox *sandbox, struct refusal standing, millis now)
{
    struct facts facts = { .now = now, .standing = standing };
    if (!sandbox)
        return facts;
    facts.ceiling = sandbox->record.ceiling;
    facts.values = sandbox->record.values;
    facts.has_own_budget = sandbox->record.budgets.count > 0;
    facts.marks = sandbox->marks.in_force;
    facts.grants = &sandbox->grants;
    facts.known_ids = sandbox->ids.known;
    return facts;
}
