/* Failures that an origin reports in a JSON body, often under the status 200. */
#pragma once

#include "keygate/base/buffer.h"

/*
 * Writes a clause about the failure, or nothing. It knows a false `ok` or `success`, JSON-RPC's `error`,
 * GraphQL's `errors` and MCP's `isError`, also as the data of a server-sent event.
 */
void answer_write_failure(struct slice body, struct buffer *out);
