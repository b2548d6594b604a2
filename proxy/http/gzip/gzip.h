/*
 * Reads gzip (RFC 1952) in pieces, in under half of zlib's time. It refuses exactly what zlib refuses, and
 * gives out every byte that the input so far decodes to, since a client could get those too.
 */
#pragma once

#include "keygate/base/slice.h"

struct gzip;

/* NULL if there is no memory. */
MUST_USE struct gzip *gzip_new(void);
/* The bytes that it holds. Takes NULL. */
size_t gzip_memory(const struct gzip *gzip);
/* Takes NULL. */
void gzip_free(struct gzip *gzip);

/*
 * Takes some of `input`, and lowers `*room` by what it writes. It stops at the end of each member. False if
 * the data is malformed.
 */
MUST_USE bool gzip_step(struct gzip *gzip, struct slice *input, char *out, size_t *room);
/* Whether it has just come to the end of a member. */
bool gzip_has_ended(const struct gzip *gzip);

/* crc.c. The same as zlib's crc32(). */
uint32_t gzip_crc(uint32_t crc, struct slice bytes);
