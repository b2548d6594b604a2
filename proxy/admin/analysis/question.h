/* A request that is only asked about, made by the proxy's own parser from a question (see explain.h). */
#pragma once

#include "keygate/control/facts.h"

#include <jansson.h>

struct asked {
    struct request *request;
    struct buffer body, values;
    struct endpoint address; /* port 0 if it is not known without DNS */
    struct facts
        facts; /* the sandbox's, or else with the question's ceiling and values; it has no body yet */
};

/* `sandbox` may be NULL. `asked` must be zeroed, and needs asked_free() whatever the outcome. */
MUST_USE bool question_read(const struct state *state, const struct profile *profile,
                            const struct sandbox *sandbox, const json_t *question, millis now,
                            struct asked *asked, struct error *error);
void asked_free(struct asked *asked);

/*
 * As the proxy does: before the name is resolved, which gives `*unresolved`, and then, if that passes and the
 * address is known, at the address.
 */
MUST_USE struct verdict asked_decide(const struct state *state, const struct profile *profile,
                                     const struct asked *asked, struct facts facts,
                                     struct verdict *unresolved);
