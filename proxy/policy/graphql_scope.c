#include "graphql_scope.h"

#include "keygate/inspect/graphql.h"

enum { EFFORT_EACH_PATTERN = 8 };

bool scope_is_name_character(char c)
{
    return ascii_is_alnum(c) || c == '_';
}

bool scope_is_name(struct slice text)
{
    return text.len > 0 && slice_all(text, scope_is_name_character);
}

bool scope_is_name_pattern(struct slice text)
{
    return text.len > 0 && text.len <= GLOB_MAX / 2 && slice_all(text, graphql_is_pattern_character);
}

bool scope_check_typed_field(struct loader *loader, struct slice value)
{
    struct slice name = value, type = slice_next(&name, '.');
    if (scope_is_name(type) && type.len < GLOB_MAX / 2 && scope_is_name_pattern(name))
        return true;
    LOADER_ERROR(loader, "'%.*s' is not TYPE.FIELD, such as query.node", SLICE_ARG(value));
    return false;
}

void scope_check_is_reached(struct loader *loader, const struct rule *rule, struct slice pattern)
{
    const struct graphql_steps *steps = rule_condition(rule, &graphql_field_condition);
    struct slice name = pattern, type = slice_next(&name, '.');
    for (size_t i = 0; steps && i < steps->count; i++) {
        const struct graphql_step *step = &steps->items[i];
        for (size_t j = 0; slice_equal(step->parent, type) && j < step->names.count; j++) {
            struct slice listed = slice_of(step->names.items[j]);
            if (glob_match_value(listed, name) || glob_match_value(name, listed))
                return;
        }
    }
    LOADER_ERROR(loader, "no 'graphql_field' line allows %.*s", SLICE_ARG(pattern));
}

bool scope_fits(struct scope_walk *walk, struct slice pattern, struct slice text)
{
    bool is_plain = !slice_has(pattern, '*');
    walk->facts->body->memo.effort += EFFORT_EACH_PATTERN + (is_plain ? 0 : 4 * pattern.len * text.len);
    return is_plain ? slice_equal(pattern, text)
                    : inspection_effort_left(walk->facts->body) > 0 && glob_match_value(pattern, text);
}

bool scope_fits_any(struct scope_walk *walk, struct strings patterns, struct slice text)
{
    for (size_t i = 0; i < patterns.count; i++) {
        if (scope_fits(walk, slice_of(patterns.items[i]), text))
            return true;
    }
    return false;
}

bool scope_names_field(struct scope_walk *walk, struct slice pattern, const struct graphql_field *field)
{
    return slice_equal(slice_next(&pattern, '.'), field->parent) && scope_fits(walk, pattern, field->name);
}

bool scope_read_arguments(struct scope_walk *walk, const struct graphql_field *field)
{
    if (walk->has_read_arguments)
        return true;
    walk->has_read_arguments = true;
    buffer_truncate(&walk->scalars, 0);
    struct obstacle obstacle = graphql_read_arguments(walk->facts->body, field, &walk->scalars);
    if (obstacle.kind)
        walk->match = match_obstructed(obstacle);
    return !obstacle.kind;
}

bool scope_refuse(struct scope_walk *walk, enum mismatch key, size_t line, const struct graphql_field *field,
                  struct slice argument)
{
    struct buffer text = { 0 };
    buffer_printf(&text, "%.*s.%.*s%s%.*s", SLICE_ARG(field->parent), SLICE_ARG(field->name),
                  argument.len > 0 ? " " : "", SLICE_ARG(argument));
    walk->match =
        (struct match){ .mismatch = key,
                        .culprit = culprit_keep(walk->facts->body, key, line, buffer_slice(&text)) };
    buffer_free(&text);
    return false;
}

void scope_write_cause(const void *data, const struct cause *cause, struct buffer *out)
{
    (void)data;
    if (cause->value.len > 0)
        buffer_printf(out, "the field '%.*s'", SLICE_ARG(cause->value));
    else
        buffer_add_text(out, "a field");
}
