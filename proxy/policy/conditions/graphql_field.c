/* graphql_field = TYPE: FIELD, ... > TYPE */
#include "policy/graphql_scope.h"

enum { ID_PATHS_MAX = 4096 };

static void read_graphql_field(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = value;
    struct graphql_step step = { .parent = slice_trim(slice_next(&rest, ':')) };
    bool leads_on = slice_has(rest, '>');
    struct slice names = slice_next(&rest, '>');
    step.type = slice_trim(rest);
    bool ok = scope_is_name(step.parent) && (!leads_on || scope_is_name(step.type));
    for (struct slice name; ok && ini_take_item(&names, loader->arena, &name);) {
        ok = scope_is_name_pattern(name);
        read_texts(loader, name, &step.names);
    }
    if (ok && step.names.count > 0)
        ARENA_PUSH(loader->arena, (struct graphql_steps *)field, step);
    else
        LOADER_ERROR(loader, "'%.*s' is not 'TYPE: FIELD, FIELD' or 'TYPE: FIELD, FIELD > TYPE'",
                     SLICE_ARG(value));
}

static void finish(struct loader *loader, struct rule *rule, void *data)
{
    struct graphql_steps *steps = data;
    if (rule->body.protocol != PROTOCOL_GRAPHQL || rule->action != DECISION_ALLOW)
        LOADER_ERROR(loader,
                     "'graphql_field' lists what may pass, so it needs 'graphql' and 'action = allow'");
    struct buffer text = { .cap = SIZE_MAX };
    rule_describe_condition(rule, &graphql_field_condition, &text);
    rule_describe_condition(rule, &graphql_argument_condition, &text);
    rule_describe_condition(rule, &graphql_takes_id_condition, &text);
    steps->fingerprint = loader_fingerprint(loader, &text);
}

static bool find_step(struct scope_walk *walk, const struct graphql_field *field, struct slice *type)
{
    if (!field->has_selections && slice_equal(field->name, SLICE("__typename")))
        return true;
    for (size_t i = 0; i < walk->steps->count; i++) {
        const struct graphql_step *step = &walk->steps->items[i];
        *type = step->type;
        if (field->has_selections == (step->type.len > 0) && slice_equal(step->parent, field->parent) &&
            scope_fits_any(walk, step->names, field->name))
            return true;
    }
    return scope_refuse(walk, MISMATCH_GRAPHQL_FIELD, 0, field, SLICE(""));
}

static bool judge_field(struct graphql_visitor *visitor, const struct graphql_field *field,
                        struct slice *type)
{
    struct scope_walk *walk = CONTAINER_OF(visitor, struct scope_walk, visitor);
    bool is_named = false;
    walk->has_read_arguments = false;
    if (!find_step(walk, field, type))
        return false;
    if (walk->arguments && !scope_judge_arguments(walk, field, &is_named))
        return false;
    if (walk->ids && !scope_judge_ids(walk, field, is_named))
        return false;
    if (field->is_in_sole_operation && !field->has_selections)
        scope_note_id_path(walk, field);
    return true;
}

static uint64_t id_scope_of(const struct graphql_steps *steps, struct slice values)
{
    uint64_t bits = 0;
    if (values.len > 0)
        memcpy(&bits, hmac(&(struct digest){ 0 }, "values", values).bytes, sizeof bits);
    return steps->fingerprint ^ bits;
}

static struct match conclude(const void *data, const struct rule *rule, const struct facts *facts,
                             bool is_wide)
{
    struct scope_walk walk = { .visitor.visit = judge_field,
                               .steps = data,
                               .arguments = rule_condition(rule, &graphql_argument_condition),
                               .ids = rule_condition(rule, &graphql_takes_id_condition),
                               .facts = facts,
                               .id_scope = id_scope_of(data, facts->values),
                               .id_paths.cap = ID_PATHS_MAX,
                               .other_paths.cap = ID_PATHS_MAX };
    (void)is_wide;
    struct obstacle obstacle = graphql_visit_fields(facts->body, &walk.visitor);
    if (obstacle.kind)
        walk.match = match_obstructed(obstacle);
    if (!walk.match.mismatch)
        scope_keep_id_paths(&walk);
    buffer_free(&walk.scalars);
    buffer_free(&walk.id_paths);
    buffer_free(&walk.other_paths);
    return walk.match;
}

static void describe(const void *data, struct buffer *out)
{
    const struct graphql_steps *steps = data;
    for (size_t i = 0; i < steps->count; i++) {
        const struct graphql_step *step = &steps->items[i];
        buffer_printf(out, "%.*s>%.*s\n", SLICE_ARG(step->parent), SLICE_ARG(step->type));
        describe_patterns(&step->names, out);
    }
}

static const char *need(const void *data)
{
    (void)data;
    return "does not list it under graphql_field";
}

static const struct key keys[] = {
    { "graphql_field", KEY_LINES, read_graphql_field, 0, "any",
      "In an `allow` rule, the nested fields that may be asked for. `T: A, B` allows those fields with no "
      "selections in the type `T`. `T: A, B > U` allows them with selections, which are then in the type "
      "`U`. Types are your own names, and start at `query`, `mutation` and `subscription`. The first line "
      "that fits counts, and `__typename` is always allowed." },
    { 0 },
};

DEFINE_BODY_CONDITION(GRAPHQL_FIELD, graphql_field, .keys = keys, .size = sizeof(struct graphql_steps),
                      .takes_variables = false, .finish = finish, .match = match_real_body, .need = need,
                      .conclude = conclude, .describe = describe, .write_cause = scope_write_cause);
