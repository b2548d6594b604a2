/* Telling the policy's webhook of waiting requests and alarms. Nothing waits for it, and it is not durable.
 */
#pragma once

#include "keygate/control/control.h"

struct item;

/* Checks that the URL and the signing key can be read, and makes the home's key if it needs one. */
MUST_USE bool notify_check(const struct home *home, const struct webhook *webhook, struct error *error);
/* Checks only that the webhook's URL can be read. It must have one. */
MUST_USE bool notify_check_url(const struct webhook *webhook, struct error *error);
/* Checks only the signing key, and makes the home's if it needs one. The webhook must have a URL. */
MUST_USE bool notify_check_key(const struct home *home, const struct webhook *webhook, struct error *error);

/* Announces a request that has begun to wait for a person. */
void notify_of_item(struct control *control, const struct item *item);
/* Announces an alarm about a sandbox. Any thread may call it. `code` must be static. */
void notify_of_alarm(struct state *state, struct sandbox *sandbox, struct request_id id, const char *code);
/* Announces an alarm about the server itself. */
void notify_of_server_alarm(struct control *control, struct request_id id, const char *code,
                            const char *detail);

/* Sends the next notification, if one is due. */
void notify_tick(struct control *control);
void notify_free(struct control *control);
