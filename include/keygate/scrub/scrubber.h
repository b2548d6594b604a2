/* Keeps keys out of a response's body as it streams, through its compression and its gRPC or WebSocket
 * frames. */
#pragma once

#include "keygate/http/refusal.h"
#include "keygate/http/request.h"
#include "keygate/scrub/needles.h"

/* What one call works with. The needles may be newer from one call to the next. */
struct scrub {
    const struct needles *needles;
    size_t budget; /* of bytes to decompress, so that a bomb cannot hold up the worker */
    struct hits hits;
};

enum scrub_result {
    SCRUB_DONE,
    SCRUB_BUSY,       /* the budget ran out: call again with no bytes, before giving any more */
    SCRUB_UNMASKABLE, /* a key is in compressed bytes */
    SCRUB_UNREADABLE,
};

/* Rewrites a request's fields so that they offer only what a scrubber can read. New values go into `text`. */
void scrubber_limit_offers(struct fields *fields, struct buffer *text);

struct scrubber;

/* For a response that has a body, or is a 101. Refuses one whose coding cannot be read. */
MUST_USE struct refusal scrubber_new(const struct response *response, struct scrubber **scrubber);
/* The bytes that the scrubber holds. Takes NULL. */
size_t scrubber_memory(const struct scrubber *scrubber);
/* Frees the scrubber. Takes NULL. */
void scrubber_free(struct scrubber *scrubber);

/*
 * Takes the next piece of the body, and appends to `out` what may go to the sandbox now. That holds even if
 * the result is a failure, unless `out` itself has failed. After a failure, nothing more may go.
 */
MUST_USE enum scrub_result scrubber_pass(struct scrubber *scrubber, struct scrub *scrub, struct slice bytes,
                                         struct buffer *out);
/*
 * For when the origin has long been silent: appends to `out` what is held back, if
 * needles_can_spare() it. If it proves to be the very start of a key, the rest is still masked.
 */
void scrubber_pause(struct scrubber *scrubber, const struct needles *needles, struct buffer *out);
/* At the end of the body, appends to `out` what was held back. */
MUST_USE enum scrub_result scrubber_end(struct scrubber *scrubber, struct scrub *scrub, struct buffer *out);
