/* The root fields of a GraphQL request, which are what it reads or changes. */
#pragma once

#include "keygate/inspect/inspection.h"

/* Of a field's name, or the `*` of a rule. */
static inline bool graphql_is_pattern_character(char c)
{
    return ascii_is_alnum(c) || c == '_' || c == '*';
}

struct graphql_reader {
    /* `object` is the JSON object that has the document under `query`, or is empty. */
    struct obstacle (*read)(struct graphql_reader *reader, struct slice document, struct slice object);
};

/*
 * Calls the reader for each document in a JSON body or a batch of them, an application/graphql body, or
 * ?query=.
 */
MUST_USE struct obstacle graphql_find_documents(struct inspection *inspection, struct graphql_reader *reader);

/* Lists the request's root fields, for inspection_operations(). */
MUST_USE struct obstacle graphql_read_request(struct inspection *inspection, struct operations *operations);
/* Adds the root fields of every operation in the document, whichever of them `operationName` picks. */
MUST_USE struct obstacle graphql_read_document(struct slice document, struct operations *operations);
