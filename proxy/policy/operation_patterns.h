/*
 * What git_ref, graphql, mcp_tool and mail_to share. Each lists patterns for what a body does in one
 * protocol's terms: its refs, root fields, tools or recipients.
 */
#pragma once

#include "condition.h"

/* Adds a pattern, and makes the protocol that of the rule being read, which can have only one. */
void loader_add_operation(struct loader *loader, enum protocol protocol, struct slice pattern,
                          struct strings *patterns);

/* Whether the condition with this data lists one operation. `values` are the sandbox's. */
typedef bool operation_test(const void *data, struct slice name, bool is_wide, struct slice values);

/*
 * Judges the body's operations in the rule's protocol, for the condition `id`. An allow needs at least one,
 * and all to be listed. A deny needs any one to be. The one that settles it is the culprit.
 */
struct match operations_conclude(enum mismatch id, operation_test *is_listed, const void *data,
                                 const struct rule *rule, const struct facts *facts, bool is_wide);

/* For a `write_cause`: appends "the NOUN 'NAME'", or "its NOUN" if the name is empty. */
void operation_write_cause(const char *noun, struct slice name, struct buffer *out);
