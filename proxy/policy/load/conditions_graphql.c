/* Reading the conditions that bound a GraphQL request below its root fields. */
#include "loader.h"

#include "keygate/inspect/graphql.h"

static bool is_name_character(char c)
{
    return ascii_is_alnum(c) || c == '_';
}

static bool is_name(struct slice text)
{
    return text.len > 0 && slice_all(text, is_name_character);
}

static bool is_name_pattern(struct slice text)
{
    return text.len > 0 && text.len <= GLOB_MAX / 2 && slice_all(text, graphql_is_pattern_character);
}

void read_graphql_field(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = value;
    struct graphql_step step = { .parent = slice_trim(slice_next(&rest, ':')) };
    bool leads_on = slice_has(rest, '>');
    struct slice names = slice_next(&rest, '>');
    step.type = slice_trim(rest);
    bool ok = is_name(step.parent) && (!leads_on || is_name(step.type));
    for (struct slice name; ok && ini_take_item(&names, loader->arena, &name);) {
        ok = is_name_pattern(name);
        read_texts(loader, name, &step.names);
    }
    if (ok && step.names.count > 0)
        ARENA_PUSH(loader->arena, &((struct graphql_scope *)field)->steps, step);
    else
        LOADER_ERROR(loader, "'%.*s' is not 'TYPE: FIELD, FIELD' or 'TYPE: FIELD, FIELD > TYPE'",
                     SLICE_ARG(value));
}

static bool check_typed_field(struct loader *loader, struct slice value)
{
    struct slice name = value, type = slice_next(&name, '.');
    if (is_name(type) && type.len < GLOB_MAX / 2 && is_name_pattern(name))
        return true;
    LOADER_ERROR(loader, "'%.*s' is not TYPE.FIELD, such as query.node", SLICE_ARG(value));
    return false;
}

void read_graphql_typed_field(struct loader *loader, struct slice value, void *field)
{
    if (check_typed_field(loader, value))
        read_texts(loader, value, field);
}

void read_graphql_name(struct loader *loader, struct slice value, void *field)
{
    if (is_name_pattern(value))
        read_texts(loader, value, field);
    else
        LOADER_ERROR(loader, "'%.*s' is not the name of an argument", SLICE_ARG(value));
}

static bool is_argument_character(char c)
{
    return is_name_character(c) || ascii_is_one_of(c, "./:-");
}

void read_graphql_argument(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = value;
    struct graphql_argument argument = { .field = loader_take_word(&rest) };
    const struct field_condition *condition = &argument.condition;
    if (!check_typed_field(loader, argument.field))
        return;
    bool ok = loader_parse_condition(loader, rest, &argument.condition) && condition->patterns.count > 0 &&
              !condition->is_negated && !condition->is_about_lines &&
              slice_all(condition->field, is_argument_character);
    int forms =
        slice_has(condition->field, '/') + slice_has(condition->field, ':') + condition->is_about_keys;
    if (ok && forms <= 1)
        ARENA_PUSH(loader->arena, &((struct graphql_scope *)field)->arguments, argument);
    else
        LOADER_ERROR(loader,
                     "'%.*s' is not a condition: write 'TYPE.FIELD ARGUMENT in A, B', where ARGUMENT may "
                     "be 'a.b', 'a/b', 'a:qualifier' or 'a keys'",
                     SLICE_ARG(value));
}

/* A mistyped name would leave a condition that is never tried. */
static void check_is_reached(struct loader *loader, const struct graphql_scope *scope, struct slice pattern)
{
    struct slice name = pattern, type = slice_next(&name, '.');
    for (size_t i = 0; i < scope->steps.count; i++) {
        const struct graphql_step *step = &scope->steps.items[i];
        for (size_t j = 0; slice_equal(step->parent, type) && j < step->names.count; j++) {
            struct slice listed = slice_of(step->names.items[j]);
            if (glob_match_value(listed, name) || glob_match_value(name, listed))
                return;
        }
    }
    LOADER_ERROR(loader, "no 'graphql_field' line allows %.*s", SLICE_ARG(pattern));
}

void check_graphql_scope(struct loader *loader, const struct rule *rule)
{
    const struct graphql_scope *scope = &rule->body.scope;
    if (scope->steps.count > 0 && (rule->body.protocol != PROTOCOL_GRAPHQL || rule->action != DECISION_ALLOW))
        LOADER_ERROR(loader,
                     "'graphql_field' lists what may pass, so it needs 'graphql' and 'action = allow'");
    if (scope->plain_arguments.count > 0 && scope->id_takers.count == 0)
        LOADER_ERROR(loader, "'graphql_not_id' needs 'graphql_takes_id'");
    for (size_t i = 0; i < scope->arguments.count; i++)
        check_is_reached(loader, scope, scope->arguments.items[i].field);
    for (size_t i = 0; i < scope->id_givers.count; i++)
        check_is_reached(loader, scope, slice_of(scope->id_givers.items[i]));
    for (size_t i = 0; i < scope->id_takers.count; i++)
        check_is_reached(loader, scope, slice_of(scope->id_takers.items[i]));
}
