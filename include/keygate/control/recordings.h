/* Recorded traffic. Workers leave HAR entries in a queue, and they are stored once a second. */
#pragma once

#include "keygate/control/control.h"

/* Whether the sandbox may keep this much more in memory, of at most `most`. If so, it is counted. */
MUST_USE bool recordings_reserve(struct sandbox *sandbox, size_t bytes, size_t most);
void recordings_unreserve(struct sandbox *sandbox, size_t bytes);
/* Takes over the entry. One for which there is no room is counted as dropped. */
void recordings_add(struct state *state, struct sandbox *sandbox, struct buffer *entry, size_t most);

/* For the control thread. */
void recordings_save(struct control *control);
