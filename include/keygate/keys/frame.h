/*
 * The forms in which a value holds a key. After one scheme word or none, the key stands alone, as one half of
 * `user:password`, which Basic puts in base64 (RFC 7617), or as a parameter (RFC 9110, section 11.2).
 */
#pragma once

#include "keygate/base/buffer.h"

struct frame {
    struct slice scheme; /* with the space after it; or empty */
    bool basic;
    struct slice before, after; /* such as "user:" or "token=" */
};

enum { FRAMINGS_MAX = 7 };

struct framing {
    struct frame frame;
    struct slice key;
};

/* Every way to read `value` as a framed key. The results borrow from `value` and `scratch`. */
size_t frame_read(struct slice value, struct buffer *scratch, struct framing framings[FRAMINGS_MAX]);

/* A template such as "Bearer {}" or "Basic user:{}". The frame borrows from it. */
MUST_USE bool frame_parse_template(struct slice text, struct frame *frame);

/* Whether what stands beside the key looks like a second key, and not like a user's name. */
bool frame_hides_key(const struct frame *frame);

void frame_write(const struct frame *frame, struct slice key, struct buffer *out);
