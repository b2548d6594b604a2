/* Which expiries have had their alarms, so that neither a restart nor another node repeats one. */
#pragma once

#include "keygate/store/store.h"

/* The store keeps these numbers. */
enum expiry_stage { EXPIRY_FAR, EXPIRY_NEAR, EXPIRY_PAST };

/*
 * Records that an expiry has reached `stage`, and says whether to raise its alarm: false if that stage or a
 * later one was recorded already, and true if the store fails.
 */
MUST_USE bool store_raise_expiry_stage(struct store *store, const char *subject, millis expires,
                                       enum expiry_stage stage);
/* Sets an expiry's recorded stage back to `stage`, if it is later. */
void store_lower_expiry_stage(struct store *store, const char *subject, millis expires,
                              enum expiry_stage stage);
/* Deletes the records of expiries before that time. */
void store_forget_expiry_stages(struct store *store, millis expired_before);
