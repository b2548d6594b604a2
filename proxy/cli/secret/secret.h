/* What the commands on secrets share. */
#pragma once

#include "cli/command.h"

/* clang-format off */
#define OWNER_OPTION { "owner", "U", "Whose key it is, where the credential has 'per_owner = yes'", false }
/* clang-format on */

/* What the policy in force says of the first argument, or NULL if it cannot be learned. */
MUST_USE json_t *credential_named(const struct invocation *invocation);
/* "Stored NAME. It expires in 29d." */
void say_stored(const char *verb, const json_t *reply);
/*
 * Waits a little for the provider's answer to a revocation, and brings `reply` up to date with it. Unless the
 * output is JSON, it says what became of the key there.
 */
void follow_recall(const struct invocation *invocation, const char *name, json_t *reply);
