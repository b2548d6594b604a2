/* What the files that keep a fetcher going share. */
#pragma once

#include "keygate/control/changes.h"

/* fetcher.c. NULL if the policy has none of that name, or is invalid. */
const struct credential *credential_of(const struct control *control, const struct stored_secret *secret);
/* Notes how an attempt ended, and says so when that is news. `error` is NULL for a success. */
void attempt_ended(struct control *control, struct stored_secret *secret, struct attempts *attempts,
                   const struct error *error, millis longest_pause);
/* When to replace what is good from `now` until `expires`. */
millis renewal_time(millis now, millis expires);

/* fetcher_read.c */
void fetcher_read(struct control *control, struct stored_secret *secret, const struct credential *credential);
void fetcher_cancel_reading(struct fetcher *fetcher, bool waits);

/* fetcher_mint.c */
void fetcher_mint(struct control *control, struct stored_secret *secret, const struct credential *credential);
/* Takes over the token among `minted`. */
void fetcher_take_token(struct control *control, struct stored_secret *secret, struct key_parts *minted,
                        millis asked);
void fetcher_save_refresh_token(struct control *control, struct stored_secret *secret);
/* Asks the provider to revoke what it has given, and is still to give, if there is a way. The workers are not
 * held. */
void fetcher_revoke(struct control *control, struct stored_secret *secret);

/* What a revocation that another node has made needs of that. */
void fetcher_note_revocation(struct stored_secret *secret);

enum turn { TURN_TAKEN, TURN_AWAITED, TURN_FAILED };

/* fetcher_share.c. The first takes what other nodes have minted. The last ends this node's turn, once it can.
 */
MUST_USE bool fetcher_follow(struct control *control, struct stored_secret *secret, struct error *error);
enum turn fetcher_take_turn(struct control *control, struct stored_secret *secret);
void fetcher_share(struct control *control, struct stored_secret *secret);

/* secrets.c. While the workers are suspended: takes over the record's key, and adds the secret to the state
 * if it is new. */
void secret_adopt(struct control *control, struct stored_secret *secret, const struct secret_record *record);
/* Fails unless it has an owner just where the policy says `per_owner`. */
MUST_USE bool secret_check_owner(const struct control *control, struct change *change, struct secret_id id);

/* provider_call.c. A call is the first member of something of `size` bytes. NULL if there is no memory. */
MUST_USE void *provider_call_new(struct control *control, size_t size, const char *credential,
                                 void (*returned)(struct control *, struct control_task *));
/* Its packed request has been written, or could not be. It returns either way, and must then be released. */
void provider_call_send(struct control *control, struct own_request *call, bool is_written);
/* False if no whole answer came. `*answer` is NULL if it is not JSON. */
MUST_USE bool provider_call_answer(const struct own_request *call, json_t **answer, struct error *error);
