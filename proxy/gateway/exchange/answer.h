/* A response that keygate writes itself. */
#pragma once

#include "exchange_internal.h"

struct answer {
    int status;
    const char *type; /* or NULL */
    struct field fields[FIELDS_MAX + 2];
    size_t field_count;
    struct buffer value; /* of one of those fields */
    struct buffer body;
    struct slice borrowed; /* a body that lies in the policy, and may be large */
    struct fields trailers;
};

static inline void answer_add_field(struct answer *answer, const char *name, struct slice value)
{
    answer->fields[answer->field_count++] = (struct field){ slice_of(name), value };
}

/* mock.c */
MUST_USE struct refusal mock_write(struct exchange *exchange, struct answer *answer);
