/* Picks the strings at some paths out of JSON as it streams. It picks nothing once the text is malformed. */
#pragma once

#include "keygate/inspect/json.h"

enum { PICKED_MAX = 256, PICKED_PATH_MAX = 512 };

struct json_picker {
    /* Such as /data/issues/id, with no step for an array. Each has a newline before and after it. Borrowed.
     */
    struct slice paths;
    /* Is given each string as it is written. One that is longer than PICKED_MAX is left out. */
    void (*pick)(struct json_picker *picker, struct slice text);

    /* The rest starts zeroed. */
    char path[PICKED_PATH_MAX], text[PICKED_MAX];
    size_t path_len, text_len; /* each counts on past its array */
    struct {
        size_t path_len;
        bool is_object;
    } open[JSON_DEPTH_MAX];
    unsigned depth;
    bool in_string, in_key, is_escaped, has_failed;
};

/* Reads the next piece of the text. */
void json_picker_pass(struct json_picker *picker, struct slice bytes);
