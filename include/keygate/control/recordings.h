/* Recorded traffic. Workers leave HAR entries in a queue, and they are stored once a second. */
#pragma once

#include "keygate/control/control.h"

/* Counts `bytes` more of the sandbox's recordings in memory, unless the total would pass `most`. */
MUST_USE bool recordings_reserve(struct sandbox *sandbox, size_t bytes, size_t most);
/* Gives back what recordings_reserve() counted. */
void recordings_unreserve(struct sandbox *sandbox, size_t bytes);
/* Queues a HAR entry to be stored, and takes it over. If there is no room, it is counted as dropped. */
void recordings_add(struct state *state, struct sandbox *sandbox, struct buffer *entry, size_t most);

/* Stores the queued entries. Only the control thread may call it. */
void recordings_save(struct control *control);
