/* The addresses to which a request may be sent. */
#pragma once

#include "steps.h"

struct destination {
    struct route route; /* empty until the name is resolved; then only those that the policy lets it use */
    struct lookup lookup;
};

MUST_USE enum step step_resolve(struct exchange *exchange);

/* Keeps only the addresses that have passed. */
void destination_narrow(struct exchange *exchange, const struct route *passing);
/* Has the name resolved again before the request is sent. */
void destination_forget(struct exchange *exchange);
void destination_cancel_lookup(struct exchange *exchange);
/* Whether a parent proxy resolves the name, so that no address has been judged. */
bool destination_is_left_to_parent(const struct exchange *exchange);
