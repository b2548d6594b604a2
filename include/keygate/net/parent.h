/* Asking a corporate proxy for a connection (RFC 9110, section 9.3.6). */
#pragma once

#include "keygate/base/secret.h"
#include "keygate/http/h1.h"
#include "keygate/policy/policy.h"

/* Reads USER:PASSWORD from where the settings say. `*login` is NULL if they name none. */
MUST_USE bool parent_load_login(const struct parent *parent, struct secret **login, struct error *error);

/* Writes the header line that gives a login. */
void parent_write_login(const struct secret *login, struct buffer *out);
/* Asks for `endpoint`, or for the origin by name if the endpoint has no port. */
void parent_write_request(const struct origin *origin, const struct endpoint *endpoint,
                          struct slice login_line, struct buffer *out);
/* Sets `*len` to the length of a reply that grants the connection, or to 0 if the reply is not whole yet. */
MUST_USE struct refusal parent_read_reply(struct slice input, size_t *len, bool *login_refused);
