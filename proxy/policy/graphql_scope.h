/*
 * What graphql_field, graphql_argument and graphql_takes_id share. Together they are a rule's scope: what a
 * GraphQL request may reach below its root fields. graphql_field walks the request once, and shows each field
 * to the other two.
 */
#pragma once

#include "field_tests.h"

#include "keygate/inspect/graphql_fields.h"

/* One `graphql_field` line. */
struct graphql_step {
    struct slice parent;
    struct strings names; /* patterns */
    struct slice type;    /* of what they lead to; empty for fields with no selections */
};

/* The data of graphql_field. */
struct graphql_steps {
    struct graphql_step *items;
    size_t count;
    uint64_t fingerprint; /* of the whole scope; the same for equal scopes, in any rule or policy */
};

/* The state of one walk over a request. */
struct scope_walk {
    struct graphql_visitor visitor;
    const struct graphql_steps *steps;
    const struct graphql_arguments *arguments; /* the data of graphql_argument, or NULL */
    const struct graphql_ids *ids;             /* the data of graphql_takes_id, or NULL */
    const struct facts *facts;
    uint64_t id_scope;     /* an id is known only under the conditions and values that it was learned with */
    struct buffer scalars; /* the arguments of the field being visited, once they have been read */
    bool has_read_arguments; /* of that field */
    /* Paths in the response, each between newlines: of the ids to learn, and of what could pass for them. */
    struct buffer id_paths, other_paths;
    struct match match; /* why the walk was stopped, if it was */
};

/* Whether the character may be part of a GraphQL name. */
bool scope_is_name_character(char c);
/* Whether the text is a GraphQL name. */
bool scope_is_name(struct slice text);
/* Whether it is one in which * may stand. */
bool scope_is_name_pattern(struct slice text);
/* Reports a value that is not TYPE.FIELD. */
MUST_USE bool scope_check_typed_field(struct loader *loader, struct slice value);
/* Reports a TYPE.FIELD that no `graphql_field` line of the rule allows, as its condition would never be
 * tried. */
void scope_check_is_reached(struct loader *loader, const struct rule *rule, struct slice pattern);

/* Matches a pattern, and counts the effort. */
bool scope_fits(struct scope_walk *walk, struct slice pattern, struct slice text);
/* The same for any of several. */
bool scope_fits_any(struct scope_walk *walk, struct strings patterns, struct slice text);
/* Whether the field is one that `pattern`, a TYPE.FIELD, names. */
bool scope_names_field(struct scope_walk *walk, struct slice pattern, const struct graphql_field *field);
/* Fills `walk->scalars`, once for each field. False if they cannot be read, which stops the walk. */
MUST_USE bool scope_read_arguments(struct scope_walk *walk, const struct graphql_field *field);
/* Fails the condition `key`, and returns false. The culprit is TYPE.FIELD, and then `argument` if it is not
 * empty. */
bool scope_refuse(struct scope_walk *walk, enum mismatch key, size_t line, const struct graphql_field *field,
                  struct slice argument);
/* The `write_cause` of all three kinds. */
void scope_write_cause(const void *data, const struct cause *cause, struct buffer *out);

/* graphql_argument.c. False if the field fails a line. Sets `*is_named` if a line found a listed value in it.
 */
MUST_USE bool scope_judge_arguments(struct scope_walk *walk, const struct graphql_field *field,
                                    bool *is_named);
/* graphql_takes_id.c. False if the field takes ids, and has an unknown one or names no object at all. */
MUST_USE bool scope_judge_ids(struct scope_walk *walk, const struct graphql_field *field, bool is_named);
/* graphql_takes_id.c. Notes where the response will have the field, if it gives an id or could pass for one.
 */
void scope_note_id_path(struct scope_walk *walk, const struct graphql_field *field);
/* graphql_takes_id.c. After a walk that passed, tells the inspection where to learn ids from the response. */
void scope_keep_id_paths(struct scope_walk *walk);
