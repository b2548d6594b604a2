/* What is known of model providers' calls and of their reports of usage, as read from conf/usage.ini. */
#pragma once

#include "keygate/base/arena.h"
#include "keygate/base/slice.h"

enum { MODEL_SIZE = 160 };

/* `cached` were read from the provider's cache, and `written` to it. Both are parts of `input`. */
struct token_usage {
    uint64_t input, output, cached, written;
};

enum counting { COUNTING_POSSIBLE, COUNTING_FREE, COUNTING_IMPOSSIBLE };

struct call_kind {
    struct strings paths, max_output;
    enum counting counting;
    bool has_output;
};

enum usage_role {
    ROLE_NONE,
    ROLE_INPUT,
    ROLE_OUTPUT,
    ROLE_CACHED,
    ROLE_WRITTEN,
    ROLE_TOTAL,
    ROLE_EXTRA_CACHED,
    ROLE_EXTRA_WRITTEN,
    ROLE_MODEL,
    ROLE_TEXT,
    ROLE_WRAPPED
};

/* A member of a response's JSON that means something, or leads to one that does. */
struct usage_field {
    struct slice name;
    struct usage_field *first_child, *next;
    enum usage_role role;
    unsigned slot;    /* of a count */
    bool is_early;    /* a later event has the real count */
    bool is_repeated; /* its values in one event are added up */
};

enum { USAGE_SLOTS_MAX = 48 };

/* The keys of conf/usage.ini say what these are. A test is written POINTER=VALUE, or POINTER for any value.
 */
struct usage_formats {
    struct strings model_after, model_parameters, model_pointers, copies, hidden_input;
    struct strings uncounted_parameters, uncounted_headers;
    struct strings starts, streams, uncounted, surcharged; /* tests */
    struct {
        struct call_kind *items;
        size_t count;
    } kinds;

    struct usage_field body, headers; /* roots */
    struct usage_slot {
        unsigned format; /* which [counts] it is in */
        enum usage_role role;
    } slots[USAGE_SLOTS_MAX];
    unsigned slot_count;
};

/* The child of that name, or NULL. `parent` may be NULL. */
struct usage_field *usage_field_child(const struct usage_field *parent, struct slice name);
/* Copies a model's name, without a leading "models/". False if it is too long or has odd characters. */
MUST_USE bool model_name_copy(struct slice name, char model[MODEL_SIZE]);
