/* Which expiries have had their alarms, so that neither a restart nor another node repeats one. */
#pragma once

#include "keygate/store/store.h"

/* The store keeps these numbers. */
enum expiry_stage { EXPIRY_FAR, EXPIRY_NEAR, EXPIRY_PAST };

/* False if the store had that stage already, or a later one. True if the store fails. */
MUST_USE bool store_raise_expiry_stage(struct store *store, const char *subject, millis expires,
                                       enum expiry_stage stage);
void store_lower_expiry_stage(struct store *store, const char *subject, millis expires,
                              enum expiry_stage stage);
void store_forget_expiry_stages(struct store *store, millis expired_before);
