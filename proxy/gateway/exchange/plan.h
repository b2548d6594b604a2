/* Planning an exchange's swap: where its placeholders stand, and whether it carries any other key. */
#pragma once

#include "steps.h"

struct plan {
    struct swap swap;
    bool is_made;
    bool is_stale; /* the request was sent before a reload, so it may not be sent again */
};

MUST_USE enum step step_plan(struct exchange *exchange);

/* Whether a key may stand in the body, so that the plan needs all of it. */
bool plan_needs_body(const struct exchange *exchange);
/* After a reload. It refuses a request that would now use other keys. */
MUST_USE struct refusal plan_again(struct exchange *exchange);
/* For the log line of a request that is refused: notes whose placeholders it holds, and keeps no plan. */
void plan_note_placeholders(struct exchange *exchange);
void plan_drop(struct exchange *exchange);
