/* A link in a response's chain: it notes the ids that a GraphQL response gives for objects within a scope. */
#pragma once

#include "keygate/control/state.h"
#include "keygate/inspect/inspection.h"

struct id_learner;

/* Whether the request asks for such ids. */
static inline bool id_learner_is_needed(const struct inspection *inspection)
{
    return inspection->graphql.id_paths.len > 0;
}

/* `*learner` stays NULL if the response can give none. The sandbox and the inspection must outlive it. */
MUST_USE struct refusal id_learner_head(struct sandbox *sandbox, const struct inspection *inspection,
                                        const struct response *response, struct id_learner **learner);
/* Must see the bytes before the client does, which may use an id at once. It changes none, and needs no end.
 */
void id_learner_body(struct id_learner *learner, struct slice bytes);
/* Takes NULL. */
size_t id_learner_memory(const struct id_learner *learner);
/* Takes NULL. */
void id_learner_free(struct id_learner *learner);
