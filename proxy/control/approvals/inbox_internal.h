/* What the files of the inbox share. */
#pragma once

#include "control/commit.h"

#include "keygate/control/inbox.h"

/* Writes an item's next record and its note, inside a transaction. The move between the states must be legal.
 */
void item_put(struct control *control, const struct item *item, const struct item_record *record,
              struct slice note);
/*
 * Gives the item its new record in memory, once that is committed. An item that is no longer open is freed.
 */
void item_adopt(struct control *control, struct item *item, const struct item_record *record);
/* Stores and adopts an ending that no person decided. False if the store fails. */
bool item_end(struct control *control, struct item *item, enum item_state state, const char *note);

/*
 * Builds the request of a queued item, with any edit, whose brief becomes the task's `text`. NULL if the
 * policy would not let it go now, and `change` then says why.
 */
MUST_USE struct own_request *draft_prepare(struct control *control, struct change *change,
                                           const struct item *item, struct slice edit);

/* Revokes the grant that was made with an approval that has failed. False if none was. */
bool item_end_grant(struct control *control, struct item *item);
