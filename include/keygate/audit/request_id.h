/*
 * A request id is 16 hex digits. The last six count periods of about a second, so that the ids in one part of
 * the log are close together and its index can find them. Ids need to differ, not to be secret.
 */
#pragma once

#include "keygate/base/units.h"
#include "keygate/http/request.h"

/* Makes an id for a request that arrives now. Any thread may call it. */
struct request_id request_id_new(millis now);
/* The `id` in the text of a log line, found without parsing it. Empty if there is none. */
struct request_id logged_id(struct slice line);
/* Gives the number in the last six digits. False if the text is no id. */
MUST_USE bool request_id_period(struct slice id, uint64_t *period);
