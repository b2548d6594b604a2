/*
 * Choosing the CA that signs, and replacing it. The CA is kept in the store if that is shared, and in any
 * store during a rotation. The files in the home are then copies.
 */
#pragma once

#include "keygate/control/changes.h"
#include "keygate/store/authorities.h"

/* Reads the PEM of the CA in the home's files. `record` borrows from the two buffers. */
MUST_USE bool authority_read_own(const struct home *home, struct buffer *certificate, struct buffer *key,
                                 struct authority_record *record, struct error *error);
/* Copies this home's CA into a shared store that has none. */
MUST_USE bool authority_share(struct control *control, struct error *error);
/* Writes what sandboxes are to trust: this CA, and any that will take over from it. */
MUST_USE bool authority_publish(const struct home *home, const struct settings *settings, const struct ca *ca,
                                struct error *error);
/* Switches to the next CA if its time has come. */
void authority_tick(struct control *control);

/*
 * Makes a new CA, which is trusted from now and signs after `overlap`. It replaces any CA that has yet to
 * take over.
 */
MUST_USE bool change_ca_rotate(struct control *control, struct change *change, millis overlap);
/* Replaces the master key with `text`. If `text.ptr` is NULL, a key is made and put in the home. */
MUST_USE bool change_master_key_rotate(struct control *control, struct change *change, struct slice text,
                                       millis overlap);
