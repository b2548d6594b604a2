/* A document, which is also tried as a whole request. */
#include "fuzz.h"

#include "keygate/inspect/graphql_fields.h"
#include "keygate/inspect/search.h"
#include "keygate/inspect/text.h"

static bool read_bare(struct slice document, struct slice *names)
{
    return specimen_operations(specimen_of("application/graphql", document), PROTOCOL_GRAPHQL, names);
}

static void check_carriers(struct slice document, bool is_readable, struct slice names)
{
    struct buffer *json = scratch(), *get = scratch();
    struct specimen specimen;
    struct slice carried;
    buffer_add_text(json, "{\"query\":");
    json_quote(document, json);
    buffer_add_text(json, "}");
    specimen = specimen_of("application/json", buffer_slice(json));
    HOLDS(specimen_operations(specimen, PROTOCOL_GRAPHQL, &carried) == is_readable);
    SAME(carried, names);

    buffer_add_text(get, "GET /?query=");
    percent_encode(document, "", get);
    HOLDS(specimen_read(buffer_slice(get), &specimen));
    HOLDS(specimen_operations(specimen, PROTOCOL_GRAPHQL, &carried) == is_readable);
    SAME(carried, names);
}

/* No document may leave the lexer in a state that hides what follows it. */
static void check_nothing_hides(struct slice document)
{
    struct buffer *longer = scratch();
    struct slice names;
    buffer_add(longer, document);
    buffer_add_text(longer, "\nmutation Later { hidden }");
    HOLDS(!read_bare(buffer_slice(longer), &names) || contains(names, SLICE("mutation:hidden\0")));
}

struct walker {
    struct graphql_visitor visitor;
    struct inspection inspection;
    struct buffer *roots, *scalars;
};

static void check_search(struct slice text)
{
    struct search_cursor cursor = { .rest = text };
    for (struct search_qualifier qualifier; search_next(&cursor, &qualifier);)
        HOLDS(lies_within(qualifier.name, text) && lies_within(qualifier.value, text));
}

static bool walk_field(struct graphql_visitor *visitor, const struct graphql_field *field, struct slice *type)
{
    struct walker *walker = CONTAINER_OF(visitor, struct walker, visitor);
    struct graphql_scalar scalar;
    *type = SLICE("inner");
    if (!slice_equal(field->parent, *type)) {
        buffer_printf(walker->roots, "%.*s:%.*s", SLICE_ARG(field->parent), SLICE_ARG(field->name));
        buffer_add_byte(walker->roots, '\0');
    }
    buffer_truncate(walker->scalars, 0);
    if (graphql_read_arguments(&walker->inspection, field, walker->scalars).kind)
        return true;
    for (struct slice rest = buffer_slice(walker->scalars); graphql_take_scalar(&rest, &scalar);)
        check_search(scalar.text);
    return true;
}

/* The walk through every field must meet each root field that a rule's `graphql` saw. */
static void check_walk(struct specimen specimen, struct slice names)
{
    struct walker walker = { { .visit = walk_field }, specimen_inspect(specimen), scratch(), scratch() };
    walker.inspection.effort_max = UINT64_C(4) * 1024 * 1024;
    bool is_walked = !graphql_visit_fields(&walker.inspection, &walker.visitor).kind;
    inspection_free(&walker.inspection);
    while (is_walked && names.len > 0) {
        struct slice name = slice_next(&names, '\0');
        HOLDS(contains(buffer_slice(walker.roots), name) || slice_equal(name, SLICE("query:__typename")));
    }
}

void fuzz_graphql(struct slice input)
{
    struct specimen specimen;
    struct slice names;
    if (specimen_read(input, &specimen) && specimen_operations(specimen, PROTOCOL_GRAPHQL, &names)) {
        HOLDS(slice_is_ascii(names));
        check_walk(specimen, names);
    }
    if (input.len == 0)
        return;

    bool is_readable = read_bare(input, &names);
    if (text_is_plain(input))
        check_carriers(input, is_readable, names);
    if (is_readable) {
        check_nothing_hides(input);
        check_walk(specimen_of("application/graphql", input), names);
    }
    while (names.len > 0) {
        struct slice field = slice_next(&names, '\0');
        HOLDS(slice_skip(&field, SLICE("query:")) || slice_skip(&field, SLICE("mutation:")) ||
              slice_skip(&field, SLICE("subscription:")));
        HOLDS(field.len > 0 && (contains(input, field) || slice_equal(field, SLICE("__typename"))));
    }
}
