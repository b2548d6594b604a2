/*
 * Reads a JSON text where it lies, without building or rewriting anything, so that a body can be forwarded
 * byte for byte. jansson gives no offsets, and fails on large numbers.
 *
 * A value is a slice of a text that json_check() has accepted, with its quotes or brackets. An empty slice is
 * a value that is absent.
 */
#pragma once

#include "keygate/base/buffer.h"

enum { JSON_DEPTH_MAX = 64 };

/* False unless the document is strict JSON (RFC 8259) that nests at most JSON_DEPTH_MAX deep. */
MUST_USE bool json_check(struct slice document, struct slice *root);

/* `opener` is `{`, `[` or `"`. */
static inline bool json_opens_with(struct slice value, char opener)
{
    return value.len > 0 && value.ptr[0] == opener;
}

/* Lets cursors over one document jump over long values that any of them has passed, and counts their work. */
struct json_memo {
    uint64_t effort; /* in units of about one byte looked at */
    struct json_jump *jumps;
};

/* Forgets the jumps, which must be done before their document is freed. The memo can be used again. */
void json_memo_clear(struct json_memo *memo);

struct json_cursor {
    struct json_memo *memo; /* may be set */
    struct slice rest;
    bool has_keys;
    struct slice key; /* of the value that was last taken from an object, still escaped */
};

/* Over an array's elements or an object's members. Any other value has none. */
struct json_cursor json_enter(struct slice value);
/* Over an array's elements, or else over the value alone, as a batch of requests is read. */
struct json_cursor json_enter_batch(struct slice value);
/* Takes the cursor's next value. False at the end. */
MUST_USE bool json_next(struct json_cursor *cursor, struct slice *value);

/*
 * Finds an object's member. False if servers could disagree: the key is repeated, or one differs from `name`
 * only in case.
 */
MUST_USE bool json_member(struct slice object, struct slice name, struct slice *value);
/* As json_member(), for one step of a pointer, which may also be an array's index. `memo` may be NULL. */
MUST_USE bool json_step(struct slice holder, struct slice step, struct json_memo *memo, struct slice *value);

/* RFC 6901, except that the empty pointer is refused. */
bool json_pointer_is_valid(struct slice pointer);
/* Takes "/step" from the front, and returns the step. */
struct slice json_pointer_take(struct slice *pointer);
/* Appends a step with ~0 and ~1 decoded. */
void json_pointer_unescape(struct slice step, struct buffer *out);

struct json_found {
    struct slice value;
    struct slice holder; /* the object that has, or would have, the pointer's last step; or empty */
};

/* Checks a document and follows a pointer. False if either fails. */
MUST_USE bool json_find(struct slice document, struct slice pointer, struct json_found *found);

/* What a scalar means: a string unescaped, and a number in its one plain form, so that 1e2 and 100.0 are 100.
 */
void json_write_meaning(struct slice scalar, struct buffer *out);
/* Whether the whole text is a number. */
bool json_spells_number(struct slice text);
/* Decodes what stands between the quotes of a string. */
void json_unescape(struct slice text, struct buffer *out);
/* Takes one character or escape of a string. A lone surrogate reads as U+FFFD. */
MUST_USE bool json_take_character(struct slice *rest, uint32_t *c);
/* Without the white space, and any byte order mark, at its start. */
struct slice json_skip_space(struct slice text);

/* Compares two numbers exactly, as strcmp() would. False if either is not spelled as JSON spells a number. */
MUST_USE bool json_compare_numbers(struct slice one, struct slice other, int *order);
