/* What notify.c, which words a notification, needs of notify_deliver.c. */
#pragma once

#include "keygate/base/view.h"
#include "keygate/control/notify.h"

/* Queues `message`, and takes it over. One about an item is dropped if the item stops waiting first. */
void notify_enqueue(struct control *control, json_t *message, struct request_id id, bool is_about_item);
