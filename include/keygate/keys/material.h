/* Taking a credential's secret apart, as its type says. No error quotes the secret. */
#pragma once

#include "keygate/base/secret.h"
#include "keygate/keys/credential.h"

enum key_part {
    PART_SENT, /* what stands in for a placeholder: a key, an access token, or AWS's key id */
    PART_SIGNING,
    PART_SESSION,
    PART_REFRESH_TOKEN,
    PART_CLIENT_SECRET,
    KEY_PARTS,
};

/* One that the type lacks is NULL. A private key is none of these: it is read only to sign. */
struct key_parts {
    struct secret *items[KEY_PARTS];
    struct client_certificate *certificate;
    millis expires; /* NEVER, unless the secret itself says */
};

/* Drops a byte order mark and one final line end, and refuses what could be no key. `name` is for the error.
 */
MUST_USE bool key_check(struct slice *key, const char *name, struct error *error);

/* The same for one that is sent as it is. */
MUST_USE bool key_check_static(struct slice *key, struct error *error);

/* Without the white space and line ends after it, as it is stored. */
struct slice material_trim(struct slice material);
/* `parts` needs key_parts_free() whatever the outcome. */
MUST_USE bool material_read(const struct credential *credential, struct slice material,
                            struct key_parts *parts, struct error *error);
/* Sets a part to `text`, if that passes key_check(). `name` is for the error. */
MUST_USE bool key_parts_set(struct key_parts *parts, enum key_part part, struct slice text, const char *name,
                            struct error *error);
/* The same for a part that may be left out: empty text sets nothing. */
MUST_USE bool key_parts_set_if_given(struct key_parts *parts, enum key_part part, struct slice text,
                                     const char *name, struct error *error);
void key_parts_free(struct key_parts *parts);

/* Whether the secret has a private key, and `text` some line of it. */
bool material_shows_private_key(const struct secret *material, struct slice text);

/* Picks the value, and any expiry, out of what a source gave. */
MUST_USE bool material_extract(const struct sourcing *sourcing, struct slice output, millis now,
                               struct buffer *material, millis *expires, struct error *error);
