/* A response of keygate's own, while it is being written. */
#pragma once

#include "exchange_internal.h"

struct answer {
    int status;
    int refusal_status; /* the same, unless a protocol carries the refusal inside a 200; 0 for no refusal */
    const char *type;   /* or NULL */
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

/* Writes the exchange's refusal. */
void refusal_answer_write(const struct exchange *exchange, struct answer *answer);
/* Writes the answer of a mock rule, or refuses if that has none for this request. */
MUST_USE struct refusal mock_write(struct exchange *exchange, struct answer *answer);
