/* The responses that keygate writes itself: refusals, mocks, and the pages of keygate.internal. */
#pragma once

#include "steps.h"

MUST_USE enum step step_reply(struct exchange *exchange);

/* Whether the answer should wait for more of the request's body. */
bool answer_awaits_body(const struct exchange *exchange);
/* Sends as much more of a mock's body as the client has room for. */
MUST_USE enum step answer_send_more(struct exchange *exchange);

/* mock.c */
MUST_USE enum step step_mock(struct exchange *exchange);

/* internal.c */
MUST_USE enum step step_serve_internal(struct exchange *exchange);
MUST_USE enum step after_look_up(struct exchange *exchange, struct control_task *done);
void internal_free(struct exchange *exchange);
