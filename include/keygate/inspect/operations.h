/*
 * What a request does, as a list of names. The audit log keeps all but a mail's.
 *
 *   git      refs/heads/x, delete:refs/heads/x      git's probe before a large push has none
 *   GraphQL  query:viewer, mutation:createIssue     the root fields of every operation
 *   MCP      a tool's name, or method:initialize    one for each message; a response is `method:`
 *   mail     ann@acme.example
 */
#pragma once

#include "keygate/inspect/inspection.h"

#define GIT_DELETE_PREFIX SLICE("delete:")
#define MCP_METHOD_PREFIX SLICE("method:")

/* Reads the request as one protocol, once. `*names` is for slice_next() with NUL. */
MUST_USE struct obstacle inspection_operations(struct inspection *inspection, enum protocol protocol,
                                               struct slice *names);
/* The protocol that the request has been read as, for the log, and its names. */
enum protocol inspection_protocol(const struct inspection *inspection, struct slice *names);

/* Adds `prefix` and `name` as one name. It fails if there are too many, or one has a NUL. */
MUST_USE struct obstacle operations_add(struct operations *operations, struct slice prefix,
                                        struct slice name);

/* "git", "graphql", "mcp" or "mail"; NULL for none. */
const char *protocol_name(enum protocol protocol);
