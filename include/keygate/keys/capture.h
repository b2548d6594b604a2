/* Taking tokens out of a response, so that a sandbox which logs in by itself still holds only placeholders.
 */
#pragma once

#include "keygate/base/arena.h"
#include "keygate/base/list.h"
#include "keygate/base/name.h"
#include "keygate/base/secret.h"
#include "keygate/keys/credential.h"

enum { CAPTURED_FIELDS_MAX = 8 };

/* Starts the name of a captured field that is a response's header. Any other is a JSON pointer. */
#define CAPTURED_HEADER SLICE("header:")

#define WITHHELD(why) REFUSE(UPSTREAM_PROTOCOL, "the response may hold a token, and is withheld: " why)

/* One of a sandbox's captured tokens. */
struct captured {
    struct link link;
    uint64_t id; /* the same whenever this sandbox is given this token; never 0 */
    char credential[NAME_SIZE];
    unsigned field; /* which of the rule's */
    millis time;
    struct minted placeholder;
    struct secret *token; /* NULL once it has ended */
};

/* NULL if there is no memory. */
MUST_USE struct captured *captured_new(const struct identity *identity, const char *credential,
                                       unsigned field, struct slice token);
void captured_free(struct captured *captured);
void captured_free_all(struct list *list);
/* Each gives NULL if there is none. The first takes a placeholder without its prefix. */
struct captured *captured_by_placeholder(const struct list *list, struct slice placeholder);
struct captured *captured_by_id(const struct list *list, uint64_t id);

/* What follows the header and the claims of a placeholder that is shaped like a JWT; or else all of it. */
struct slice capture_without_claims(struct slice placeholder);

/*
 * Writes the decoded body with a placeholder for each of the credential's fields, and adds their tokens to
 * `found`. It refuses a body in which a token could be hiding.
 */
MUST_USE struct refusal capture_rewrite(const struct credential *credential, const struct identity *identity,
                                        const struct response *response, struct slice body,
                                        struct list *found, struct buffer *out);
/* The same for the credential's headers, whose new values go into `texts`. */
MUST_USE struct refusal capture_rewrite_headers(const struct credential *credential,
                                                const struct identity *identity, struct fields fields,
                                                struct list *found, struct arena *texts);
