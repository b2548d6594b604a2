#include "keygate/inspect/graphql_fields.h"

#include "syntax.h"

#include "keygate/inspect/graphql.h"

/* A short request is read in a worker's turn, so fragments and variables may not multiply the work freely. */
enum { EFFORT_EACH_WALK = 4 * 1024 * 1024, EFFORT_EACH_BYTE = 128 };

struct walk {
    struct graphql_reader reader;
    struct inspection *inspection;
    struct graphql_visitor *visitor;
    struct document document;
    struct graphql_field shared; /* what all fields of the operation have in common */
    struct buffer path;
    bool is_stopped; /* by the visitor */
    struct obstacle obstacle;
};

static bool walk_selections(struct walk *walk, struct slice *rest, struct slice type, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): at most JSON_DEPTH_MAX deep */
static bool walk_field(struct walk *walk, const struct selection *selection, struct slice *rest,
                       struct slice parent, unsigned depth)
{
    size_t outer_len = walk->path.len;
    buffer_add_byte(&walk->path, '/');
    buffer_add(&walk->path, selection->alias);
    if (walk->path.failed) {
        walk->obstacle = NO_MEMORY_TO_INSPECT;
        return false;
    }
    struct slice ahead = *rest, type = SLICE("");
    struct graphql_field field = walk->shared;
    field.name = selection->name;
    field.parent = parent;
    field.path = buffer_slice(&walk->path);
    field.is_aliased = !slice_equal(selection->alias, selection->name);
    field.has_selections = graphql_take_sign(&ahead, "{");
    field.arguments = selection->arguments;
    walk->is_stopped = !walk->visitor->visit(walk->visitor, &field, &type);
    if (walk->is_stopped || (field.has_selections && !walk_selections(walk, rest, type, depth + 1)))
        return false;
    buffer_truncate(&walk->path, outer_len);
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most JSON_DEPTH_MAX deep */
static bool walk_selections(struct walk *walk, struct slice *rest, struct slice type, unsigned depth)
{
    size_t paid_to = rest->len;
    bool ok = depth < JSON_DEPTH_MAX && graphql_take_sign(rest, "{");
    for (bool first = true; ok && (first || !graphql_take_sign(rest, "}")); first = false) {
        struct selection selection;
        if (!graphql_take_selection(&walk->document, rest, &selection))
            return false;
        /* Fragments that each spread the next twice make a short document very long. */
        walk->obstacle = inspection_spend(walk->inspection, (paid_to - rest->len + 8) * EFFORT_EACH_VALUE);
        paid_to = rest->len;
        if (walk->obstacle.kind)
            return false;
        if (selection.kind == SELECTION_FIELD) {
            ok = walk_field(walk, &selection, rest, type, depth);
        } else if (selection.kind == SELECTION_INLINE) {
            ok = walk_selections(walk, rest, type, depth + 1);
        } else if (!walk->visitor->ignores_place || !selection.fragment->spread_in) {
            struct slice selections = selection.fragment->selections;
            selection.fragment->spread_in = 1;
            ok = walk_selections(walk, &selections, type, depth + 1);
        }
    }
    walk->inspection->memo.effort += (paid_to - rest->len) * EFFORT_EACH_VALUE;
    return ok;
}

static struct obstacle walk_document(struct graphql_reader *reader, struct slice text, struct slice object)
{
    struct walk *walk = CONTAINER_OF(reader, struct walk, reader);
    if (walk->is_stopped)
        return NO_OBSTACLE;
    if (!json_step(object, SLICE("variables"), &walk->inspection->memo, &walk->shared.variables))
        return AMBIGUOUS_KEY;
    bool ok = graphql_document_open(text, &walk->document);
    walk->shared.is_in_sole_operation =
        walk->document.operation_count == 1 && !json_opens_with(walk->inspection->json_root, '[');
    for (struct operation operation; ok && graphql_document_next(&walk->document, &operation);) {
        walk->shared.definitions = operation.variables;
        ok = walk_selections(walk, &operation.selections, slice_of(graphql_operation_kinds[operation.kind]),
                             0);
    }
    graphql_document_free(&walk->document);
    return ok || walk->is_stopped || walk->obstacle.kind ? walk->obstacle : GRAPHQL_MALFORMED;
}

struct obstacle graphql_visit_fields(struct inspection *inspection, struct graphql_visitor *visitor)
{
    struct walk walk = { .reader.read = walk_document, .inspection = inspection, .visitor = visitor };
    struct slice content;
    struct obstacle obstacle = inspection_content(inspection, &content);
    if (obstacle.kind)
        return obstacle;
    uint64_t effort_max = inspection->effort_max;
    uint64_t allowance = EFFORT_EACH_WALK + (content.len + inspection->request->query.len) * EFFORT_EACH_BYTE;
    if (allowance < inspection_effort_left(inspection))
        inspection->effort_max = inspection->memo.effort + allowance;
    buffer_add_text(&walk.path, "/data");
    obstacle = graphql_find_documents(inspection, &walk.reader);
    if (!obstacle.kind) /* A visitor that ran out of effort may have misjudged a field. */
        obstacle = inspection_spend(inspection, 0);
    inspection->effort_max = effort_max;
    buffer_free(&walk.path);
    return obstacle;
}
