/* Putting a whole request before a person. Its host is not looked up until they approve. */
#pragma once

#include "steps.h"

struct approval_state {
    enum approval sought; /* while it waits for a person, and after they have said no */
    enum approval given;
    char approver[ACTOR_SIZE];
    struct buffer rejection; /* the reason that a person gave for refusing it */
    struct request_id item;  /* its id in the inbox, once it is queued */
};

MUST_USE enum step step_refer(struct exchange *exchange);
MUST_USE enum step step_brief(struct exchange *exchange);
MUST_USE enum step after_asking(struct exchange *exchange, struct control_task *done);
MUST_USE enum step after_queueing(struct exchange *exchange, struct control_task *done);

/* Notes that a person has approved it. */
void approval_take(struct exchange *exchange, enum approval given, const char approver[ACTOR_SIZE]);
void approval_free(struct exchange *exchange);
