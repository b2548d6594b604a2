/* Who has an address, from MaxMind DB files. They are copied into memory, so they can be replaced at any
 * time. */
#pragma once

#include "keygate/policy/policy.h"

struct geo;

/* Opens the policy's databases, and checks that they hold what its rules ask about. With none, `*geo` is
 * NULL. */
MUST_USE bool geo_open(const struct policy *policy, struct geo **geo, struct error *error);
void geo_close(struct geo *geo);

/*
 * Looks an address up. Each field comes from the first database that has it. Any thread may ask, and `geo`
 * may be NULL.
 */
struct whose geo_lookup(const struct geo *geo, const struct ip *ip);
