/* Every field of a GraphQL request, at any depth, and the values of its arguments. */
#pragma once

#include "keygate/inspect/inspection.h"

struct graphql_field {
    struct slice name;
    struct slice parent; /* the visitor's type for what it is selected from */
    struct slice path;   /* of its value in the response, without indexes: /data/repository/id */
    bool is_aliased, has_selections;
    bool is_in_sole_operation; /* so no other operation's result can stand at its path */

    /* These are for graphql_read_arguments(). */
    struct slice arguments, definitions, variables;
};

struct graphql_visitor {
    /*
     * False ends the walk. For a field with selections it sets `*type`, which those get as their parent. A
     * root field's parent is "query", "mutation" or "subscription".
     */
    bool (*visit)(struct graphql_visitor *visitor, const struct graphql_field *field, struct slice *type);
    bool ignores_place; /* so each fragment is gone through only once */
};

/* Goes through every operation, and through a fragment each time that it is spread. The effort, the
 * visitor's included, is capped in proportion to the request's length. */
MUST_USE struct obstacle graphql_visit_fields(struct inspection *inspection, struct graphql_visitor *visitor);

/* One scalar among a field's arguments. A null is left out. */
struct graphql_scalar {
    struct slice path; /* input.branch.name; the items of a list share theirs */
    enum {
        SCALAR_TEXT, /* a string, a number or an enum's value */
        SCALAR_BOOLEAN,
        SCALAR_UNREAD, /* a string that is too long, or that servers could decode differently */
    } kind;
    struct slice text;
};

/* Appends the field's scalars, with each variable replaced by its value, or else by its default. */
MUST_USE struct obstacle graphql_read_arguments(struct inspection *inspection,
                                                const struct graphql_field *field, struct buffer *scalars);
/* Takes the next scalar from what graphql_read_arguments() wrote. False at the end. */
MUST_USE bool graphql_take_scalar(struct slice *scalars, struct graphql_scalar *scalar);
