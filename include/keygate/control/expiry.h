/* Alarms before and when a key, an admin token or one of the server's certificates expires. */
#pragma once

#include "keygate/base/error.h"
#include "keygate/net/lifetime.h"
#include "keygate/store/expiry_alarms.h"

#include <jansson.h>

struct control;
struct stored_secret;

/* How near one expiry was when this process last compared it with the store. */
struct expiry_seen {
    millis expires;
    enum expiry_stage stage;
};

enum certificate { CERTIFICATE_CA, CERTIFICATE_LISTEN, CERTIFICATE_ADMIN, CERTIFICATES };

struct expiry_watch {
    struct lifetime admin_certificate; /* the admin port sets it */
    struct expiry_seen certificates[CERTIFICATES];
    millis minute_end;            /* since boot */
    unsigned notified, held_back; /* alarms of this minute that the webhook got, and did not get */
};

/* Raises the alarms that are due. Call it once a second, under fleet_lock(). */
void expiries_check(struct control *control);
/* Appends to `warnings` a sentence for each certificate that has expired, or soon will. */
void expiries_view_warnings(const struct control *control, json_t *warnings);

/* When the key stops working, or stopped; or NEVER. Negative if setting the clock back cannot undo it. */
millis secret_expiry(const struct stored_secret *secret, millis now);
/* The lifetime of one of the certificates that a running server uses. */
struct lifetime certificate_lifetime(const struct control *control, enum certificate which);
/* Whether the certificate has expired, or soon will. If so, `sentence` says that, and what to do. */
MUST_USE bool certificate_needs_renewal(enum certificate which, struct lifetime lifetime,
                                        const struct settings *settings, millis now, struct error *sentence);
