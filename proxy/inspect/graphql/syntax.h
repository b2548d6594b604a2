/* The parts of GraphQL's grammar that every reader of a document needs. */
#pragma once

#include "lexer.h"

#include "keygate/base/arena.h"
#include "keygate/base/table.h"
#include "keygate/inspect/inspection.h"

#define GRAPHQL_MALFORMED \
    OBSTACLE(UNREADABLE, "the GraphQL document is malformed or ambiguous, or nests over 64 deep")

/* Takes the next token if it is this punctuator. */
bool graphql_take_sign(struct slice *rest, const char *sign);
/* Takes the next token if it is a name. `name` may be NULL. */
bool graphql_take_name(struct slice *rest, struct slice *name);
/* If `opener` comes next, passes everything up to its partner. False if there is no partner. */
MUST_USE bool graphql_skip_brackets(struct slice *rest, const char *opener);
/* Passes any directives, with their arguments. False if one is malformed. */
MUST_USE bool graphql_skip_directives(struct slice *rest);

struct fragment {
    struct table_entry entry;
    struct slice selections; /* from its opening brace on */
    unsigned spread_in;      /* a bit for each kind of operation; for the reader's own use */
};

struct operation {
    size_t kind;             /* an index into graphql_operation_kinds */
    struct slice variables;  /* their definitions, with the brackets; or empty */
    struct slice selections; /* from its opening brace on */
};

/* "query", "mutation" and "subscription". */
extern const char *const graphql_operation_kinds[3];

struct document {
    struct slice rest;
    struct table fragments;
    size_t operation_count;
    struct arena arena;
};

/* Checks the outline of a document, and finds its fragments. It needs graphql_document_free() either way. */
MUST_USE bool graphql_document_open(struct slice text, struct document *document);
/* Takes its next operation. False after the last. */
MUST_USE bool graphql_document_next(struct document *document, struct operation *operation);
void graphql_document_free(struct document *document);

struct selection {
    enum { SELECTION_FIELD, SELECTION_INLINE, SELECTION_SPREAD } kind;
    struct slice name, alias;  /* of a field; the alias is the name if it has none */
    struct slice arguments;    /* of a field, with the brackets; or empty */
    struct fragment *fragment; /* of a spread */
};

/* Takes a field, inline fragment or spread, up to where its own selections would start. */
MUST_USE bool graphql_take_selection(const struct document *document, struct slice *rest,
                                     struct selection *selection);
