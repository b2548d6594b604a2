/* graphql = KIND:FIELD, ... */
#include "policy/operation_patterns.h"

#include "keygate/inspect/graphql.h"

static bool makes_field_name(const struct demand *demand, struct slice values)
{
    struct room room;
    struct slice filled = fill_text(slice_of(demand->pattern), values, &room);
    return slice_all(filled, graphql_is_pattern_character);
}

static const struct demand_kind field_demand = { "GraphQL field", makes_field_name };

static void read_graphql(struct loader *loader, struct slice value, void *field)
{
    static const char *const kinds[] = { "query", "mutation", "subscription", NULL };
    struct slice name = value;
    const char *kind = kinds[loader_choose(loader, slice_trim(slice_next(&name, ':')), kinds)];
    name = slice_has(value, ':') ? slice_trim(name) : SLICE("*");
    if (name.len == 0 || !slice_all(loader_sample(loader, name), graphql_is_pattern_character))
        LOADER_ERROR(loader, "'%.*s' does not name a field, as mutation:createIssue does", SLICE_ARG(value));
    else if (variable_first_name(name).len > 0)
        loader_demand(loader, &field_demand, name, NULL);
    loader_add_operation(loader, PROTOCOL_GRAPHQL, loader_printf(loader, "%s:%.*s", kind, SLICE_ARG(name)),
                         field);
}

static bool is_listed(const void *data, struct slice name, bool is_wide, struct slice values)
{
    return patterns_match(*(const struct strings *)data, name, is_wide, values);
}

static struct match conclude(const void *data, const struct rule *rule, const struct facts *facts,
                             bool is_wide)
{
    if (rule_masks(rule))
        return MATCHES; /* there the key only says that the URL speaks GraphQL */
    return operations_conclude(MISMATCH_GRAPHQL, is_listed, data, rule, facts, is_wide);
}

static void write_cause(const void *data, const struct cause *cause, struct buffer *out)
{
    (void)data;
    operation_write_cause("operation", cause->value, out);
}

static const struct key keys[] = {
    { "graphql", KEY_LIST, read_graphql, 0, "any",
      "The operations of a GraphQL request: `query`, `mutation` or `subscription`, alone or with `:FIELD`, "
      "which may contain `*`. keygate reads a JSON body, `application/graphql`, and `?query=` on a GET. It "
      "refuses a persisted query, which has no `query`, or has an `id`, `documentId`, `doc_id` or "
      "`queryId`. Every operation counts, whatever `operationName` selects." },
    { 0 },
};

DEFINE_BODY_CONDITION(GRAPHQL, graphql, .keys = keys, .size = sizeof(struct strings), .takes_variables = true,
                      .finish = NULL, .match = match_real_body, .need = NULL, .conclude = conclude,
                      .describe = describe_patterns, .write_cause = write_cause);
