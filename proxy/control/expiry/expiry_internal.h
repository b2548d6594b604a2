/* What expiry.c and expiry_alarms.c share. */
#pragma once

#include "keygate/control/control.h"

#define KEY_WARNING (7 * DAY)
#define CERTIFICATE_WARNING (30 * DAY)

/* The certificates' names in the log. */
extern const char *const certificate_names[CERTIFICATES];

/*
 * How near the end is. It counts as near within `warning` of it, but only in the last quarter of the
 * lifetime.
 */
enum expiry_stage expiry_stage_of(struct lifetime lifetime, millis warning, millis now);
/* "expires in 3d, at TIME" or "expired at TIME" */
struct error expiry_describe(millis expires, millis now);
/* As certificate_needs_renewal(), but false for a CA whose successor takes over in time. */
MUST_USE bool certificate_in_force_needs_renewal(const struct control *control, enum certificate which,
                                                 millis now, struct error *sentence);
