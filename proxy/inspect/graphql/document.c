/*
 * Reads as much of GraphQL's grammar as leads to root fields. What lies inside arguments and deeper
 * selections is only passed over, bracket for bracket: if it is invalid, the origin runs nothing.
 */
#include "syntax.h"

#include "keygate/inspect/graphql.h"
#include "keygate/inspect/operations.h"

static const char *const operation_prefixes[] = { "query:", "mutation:", "subscription:" };

struct reader {
    struct document document;
    struct operations *operations;
    size_t kind; /* of the operation being read */
    struct obstacle obstacle;
};

static bool read_field(struct reader *reader, struct slice name, struct slice *rest)
{
    /* Clients add __typename to any selection, and beside another field it changes nothing. */
    bool is_filler = slice_equal(name, SLICE("__typename"));
    if (!is_filler)
        reader->obstacle =
            operations_add(reader->operations, slice_of(operation_prefixes[reader->kind]), name);
    return !reader->obstacle.kind && graphql_skip_brackets(rest, "{");
}

/* NOLINTNEXTLINE(misc-no-recursion): at most JSON_DEPTH_MAX deep */
static bool read_selections(struct reader *reader, struct slice *rest, unsigned depth)
{
    bool ok = depth < JSON_DEPTH_MAX && graphql_take_sign(rest, "{");
    for (bool first = true; ok && (first || !graphql_take_sign(rest, "}")); first = false) {
        struct selection selection;
        if (!graphql_take_selection(&reader->document, rest, &selection))
            return false;
        if (selection.kind == SELECTION_FIELD) {
            ok = read_field(reader, selection.name, rest);
        } else if (selection.kind == SELECTION_INLINE) {
            ok = read_selections(reader, rest, depth + 1);
        } else if (!(selection.fragment->spread_in & 1U << reader->kind)) {
            struct slice selections = selection.fragment->selections;
            selection.fragment->spread_in |= 1U << reader->kind;
            ok = read_selections(reader, &selections, depth + 1);
        }
    }
    return ok;
}

struct obstacle graphql_read_document(struct slice document, struct operations *operations)
{
    struct reader reader = { .operations = operations };
    size_t before = operations->count;
    bool ok = graphql_document_open(document, &reader.document);
    for (struct operation operation; ok && graphql_document_next(&reader.document, &operation);) {
        reader.kind = operation.kind;
        ok = read_selections(&reader, &operation.selections, 0);
    }
    graphql_document_free(&reader.document);
    if (ok && operations->count == before)
        return operations_add(operations, slice_of(operation_prefixes[0]), SLICE("__typename"));
    return ok || reader.obstacle.kind ? reader.obstacle : GRAPHQL_MALFORMED;
}
