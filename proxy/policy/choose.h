/* The verdict on one reading of a request. */
#pragma once

#include "match.h"

MUST_USE struct verdict decide_reading(const struct profile *profile, const struct subject *subject);
/* For where no rule states one. */
enum effect effect_by_method(const struct request *request, struct slice method);

#define LEADS_TO_KEYGATE REFUSE(PRIVATE_ADDRESS, "the address leads to keygate itself")

/* restrain.c. Makes the decision as strict as the profile, the ceiling and the trifecta say, or refuses. */
MUST_USE struct refusal restrain(const struct profile *profile, const struct subject *subject,
                                 struct verdict *verdict);
/* Refuses the verdict if it has no room for another. */
void verdict_add_mask(struct verdict *verdict, const struct rule *rule);
