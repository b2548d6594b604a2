/*
 * A real key. The type is opaque, so a key cannot be handed to "%s", and its bytes come out only into a
 * buffer that will be wiped.
 */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/hmac.h"

enum {
    SECRET_MAX = 16 * 1024,
    SECRET_MASKED_MIN = 8, /* a shorter key would match ordinary text by chance */
};

struct secret;

/* Copies the bytes; the caller wipes its own. NULL for none, for more than SECRET_MAX, or without memory. */
MUST_USE struct secret *secret_new(struct slice bytes);
/* A copy of the key. NULL if `secret` is NULL, or without memory. */
MUST_USE struct secret *secret_copy(const struct secret *secret);
/* Wipes and frees. Takes NULL. */
void secret_free(struct secret *secret);

/* Compares two keys, in a time that depends only on their lengths. NULL equals nothing. */
bool secret_equal(const struct secret *a, const struct secret *b);
/* The hmac() of the key's bytes. */
struct digest secret_digest(const struct secret *secret, const struct digest *key, const char *purpose);

/* Marks the buffer sensitive, then appends the key. */
void secret_append_to(const struct secret *secret, struct buffer *out);
/* Overwrites each copy of the key in `text` with asterisks, and says whether there was one. */
bool secret_mask_in(const struct secret *secret, char *text, size_t len);
