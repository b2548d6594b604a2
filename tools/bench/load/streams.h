/* The HTTP/2 side of one connection, with no I/O. Its requests run in numbered lanes, one at a time
 * in each. Any answer but the expected one ends the program. */
#pragma once

#include "script.h"

#include <stdbool.h>

struct streams;

/* The script must outlive the streams. */
struct streams *streams_new(const struct script *script);
void streams_free(struct streams *streams);

/* Starts a request in a lane that has none. */
void streams_request(struct streams *streams, size_t lane);

/* Returns how many bytes are to be sent next. They stay the same until streams_output_sent. */
size_t streams_output(struct streams *streams, const uint8_t **bytes);
void streams_output_sent(struct streams *streams);

void streams_input(struct streams *streams, const uint8_t *bytes, size_t count);

/* Names a lane whose response is complete, and frees it. Returns false if there is none. */
bool streams_take_answered(struct streams *streams, size_t *lane);
