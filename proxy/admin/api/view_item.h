/* Items and grants as the admin API shows them. A shared key that an agent has come by is masked. */
#pragma once

#include "handlers.h"

#include "keygate/control/inbox.h"

/* NULL if the store cannot give its summary. */
json_t *view_item(const struct control *control, const struct item_record *record);
/* Adds `request`, `editable` and `response`. `packed_request` is empty if the request is no longer kept. */
void view_item_whole(const struct control *control, const struct item_record *record,
                     struct slice packed_request, json_t *view);
json_t *view_grant(const struct state *state, const struct grant *grant);
