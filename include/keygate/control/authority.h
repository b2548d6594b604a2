/*
 * Which CA signs. Nodes that share a store keep it there, and so does any store while one CA takes over from
 * another. The home's files are then copies.
 */
#pragma once

#include "keygate/control/changes.h"
#include "keygate/store/authorities.h"

/* The texts of the home's own CA. `record` borrows from the buffers. */
MUST_USE bool authority_read_own(const struct home *home, struct buffer *certificate, struct buffer *key,
                                 struct authority_record *record, struct error *error);
/* Gives a shared store that has no CA this home's. */
MUST_USE bool authority_share(struct control *control, struct error *error);
/* Writes what sandboxes are to trust: this CA, and any that will take over from it. */
MUST_USE bool authority_publish(const struct home *home, const struct settings *settings, const struct ca *ca,
                                struct error *error);
/* Hands over when the time has come. */
void authority_tick(struct control *control);

/* A new CA is trusted from now, and signs after `overlap`. It replaces any that has yet to take over. */
MUST_USE bool change_ca_rotate(struct control *control, struct change *change, millis overlap);
/* `text` is the new key, or has no pointer for one that is made and put in the home. */
MUST_USE bool change_master_key_rotate(struct control *control, struct change *change, struct slice text,
                                       millis overlap);
