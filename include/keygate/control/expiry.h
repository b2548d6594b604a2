/* Alarms before and when a key, an admin token or one of the server's certificates expires. */
#pragma once

#include "keygate/base/error.h"
#include "keygate/net/lifetime.h"
#include "keygate/store/expiry_alarms.h"

#include <jansson.h>

struct control;
struct stored_secret;

/* The stage of one expiry that this process last settled with the store. */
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

/* Once a second, under the fleet's lock. */
void expiries_check(struct control *control);
/* Appends to `warnings` a sentence for each certificate that has expired, or soon will. */
void expiries_view_warnings(const struct control *control, json_t *warnings);

/* When the key stops working, or stopped; or NEVER. It is negative if it is final. */
millis secret_expiry(const struct stored_secret *secret, millis now);
/* Of the one that a running server has in force. */
struct lifetime certificate_lifetime(const struct control *control, enum certificate which);
/* False unless it has expired, or soon will. `sentence` then says so, and what to do. */
MUST_USE bool certificate_needs_renewal(enum certificate which, struct lifetime lifetime,
                                        const struct settings *settings, millis now, struct error *sentence);
