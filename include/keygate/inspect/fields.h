/* The values of one field of a JSON or form body. */
#pragma once

#include "keygate/inspect/inspection.h"

struct field_value {
    enum {
        FIELD_MISSING, /* from the body, or from one or more of the elements that a `*` gave */
        FIELD_TEXT,
        FIELD_NUMBER,
        FIELD_STRUCTURE, /* an array or an object, which has no text */
    } kind;
    struct slice text;
    /* Only a lenient server would find it here: it is in an array where one value belongs, or the reverse. */
    bool is_stray;
};

struct field_visitor {
    void (*visit)(struct field_visitor *visitor, const struct field_value *value);
    bool wants_keys; /* in JSON: the names of the field's members, in place of its value */
};

/* `document` is the inspection's JSON, or a part of it. A step `*` gives every element or member, and
 * `*[KEY=VALUE]` those that have that member. */
MUST_USE struct obstacle json_field_visit(struct inspection *inspection, struct slice document,
                                          struct slice pointer, struct field_visitor *visitor);
/* For a URL-encoded or multipart body. `name` may have `*`. */
MUST_USE struct obstacle form_field_visit(struct inspection *inspection, struct slice name,
                                          struct field_visitor *visitor);
