/*
 * Overwrites the values of named members in JSON as it streams. The text keeps its length, and stays valid.
 *
 * A member is known by how it is written, a quoted name and a colon, and not by its place. So it is found at
 * any depth, and also in JSON that is wrapped in a callback, split into lines or cut short.
 */
#pragma once

#include "keygate/base/buffer.h"

/* The most that one rule's names may come to, with a byte after each. */
enum { MASKED_TEXT_MAX = 1024 };

enum { MASK_NAME_MAX = 64 };

struct json_mask {
    /* Each is NAME, or NAME?PARAMETER for one parameter of a URL, and ends in a newline. They are borrowed.
     */
    struct slice names;

    /* The rest starts zeroed. */
    enum { MASK_SEEKING, MASK_AFTER_NAME, MASK_BEFORE_VALUE, MASK_IN_VALUE, MASK_IN_URL } state;
    char recent[MASK_NAME_MAX + 1]; /* decoded, since the last quote or the start of a URL's parameter */
    size_t recent_len;              /* past the array's size if there was more */
    char name[MASK_NAME_MAX + 1];   /* of the member being masked */
    size_t name_len;
    unsigned escape_left; /* bytes that the current escape still has */
    uint32_t escape_code;
    bool in_string, in_key, in_number, hides;
    unsigned depth;
    uint64_t objects; /* a bit for each depth that is an object, not an array */
};

/* Whether this is NAME or NAME?PARAMETER. */
bool json_mask_name_is_valid(struct slice name);
/* Masks the next piece of the text in place. Nothing is held back for the next. */
void json_mask_pass(struct json_mask *mask, char *bytes, size_t len);
