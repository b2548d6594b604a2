/* Between what a notification says and how it is delivered. */
#pragma once

#include "keygate/base/view.h"
#include "keygate/control/notify.h"

/* Takes over `message`. One about an item is dropped if that stops waiting first. */
void notify_enqueue(struct control *control, json_t *message, struct request_id id, bool is_about_item);
