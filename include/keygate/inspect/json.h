/*
 * Finds a value inside a JSON text without building or rewriting anything, so that the rest of a body can be
 * forwarded byte for byte. jansson gives no offsets, and fails on large numbers.
 */
#pragma once

#include "keygate/base/buffer.h"

enum { JSON_DEPTH_MAX = 64 };

struct json_found {
    struct slice value;  /* as written, quotes included; empty if absent */
    struct slice holder; /* the object that has, or would have, the pointer's last step; or empty */
};

/* RFC 6901, except that the empty pointer is refused. */
bool json_pointer_is_valid(struct slice pointer);

/*
 * False if the document is not strict JSON (RFC 8259), nests too deep, or is ambiguous on the way to the
 * value: a key is repeated, or differs only in case from the pointer's.
 */
MUST_USE bool json_find(struct slice document, struct slice pointer, struct json_found *found);

/* Decodes what stands between the quotes of a string that json_find() accepted. */
void json_unescape(struct slice text, struct buffer *out);
/* Takes one character or escape of a string. A lone surrogate reads as U+FFFD. */
MUST_USE bool json_take_character(struct slice *rest, uint32_t *c);
/* Decodes one step of a pointer. */
void json_pointer_unescape(struct slice step, struct buffer *out);
/* Without the white space, and any byte order mark, at its start. */
struct slice json_skip_space(struct slice text);
