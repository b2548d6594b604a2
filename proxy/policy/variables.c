/* Checking a sandbox's values: by themselves, and against what a profile wants. */
#include "fill.h"

#include "keygate/base/name.h"

static bool is_value_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "-_.~@:+/=");
}

static bool check_value(struct slice name, struct slice value, struct error *error)
{
    if (value.len == 0 || value.len > VALUE_MAX)
        return FAIL(error, "--set %.*s: a value has from 1 to %d characters", SLICE_ARG(name), VALUE_MAX);
    if (!slice_all(value, is_value_character))
        return FAIL(error,
                    "--set %.*s: a value is literal text, never a pattern, and has only letters, digits "
                    "and - _ . ~ @ : + / =",
                    SLICE_ARG(name));
    for (bool more = true; more;) {
        struct slice segment = value;
        more = slice_take_until(&value, '/', &segment);
        if (segment.len == 0)
            return FAIL(error, "--set %.*s: a value has no leading, trailing or doubled slash",
                        SLICE_ARG(name));
        if (slice_equal(segment, SLICE(".")) || slice_equal(segment, SLICE("..")))
            return FAIL(error, "--set %.*s: a value has no . or .. segment", SLICE_ARG(name));
    }
    return true;
}

struct slice values_find(struct slice values, struct slice name)
{
    while (values.len > 0) {
        struct slice line = slice_next(&values, '\n');
        if (slice_equal(slice_next(&line, '='), name))
            return line;
    }
    return SLICE("");
}

static bool comes_before(struct slice one, struct slice other)
{
    int order = memcmp(one.ptr, other.ptr, size_min(one.len, other.len));
    return order < 0 || (order == 0 && one.len < other.len);
}

bool values_add(struct buffer *values, struct slice assignment, struct error *error)
{
    struct slice value = assignment, name;
    if (!slice_take_until(&value, '=', &name) || !variable_name_is_valid(name))
        return FAIL(error,
                    "--set takes NAME=VALUE, where the name has up to %d letters, digits, - or _, and starts "
                    "with a letter",
                    VALUE_NAME_MAX);
    if (!check_value(name, value, error))
        return false;
    if (values_find(buffer_slice(values), name).len > 0)
        return FAIL(error, "--set %.*s is given twice", SLICE_ARG(name));

    size_t count = 0, at = 0, end = values->len;
    for (struct slice rest = buffer_slice(values); rest.len > 0; count++) {
        struct slice line = slice_next(&rest, '\n');
        at = comes_before(slice_next(&line, '='), name) ? end - rest.len : at;
    }
    if (count >= VALUES_MAX)
        return FAIL(error, "--set may be given at most %d times", VALUES_MAX);
    if (!buffer_reserve(values, assignment.len + 1))
        return FAIL(error, "out of memory");
    char *place = values->data + values->start + at;
    memmove(place + assignment.len + 1, place, end - at);
    memcpy(place, assignment.ptr, assignment.len);
    place[assignment.len] = '\n';
    buffer_commit(values, assignment.len + 1);
    return true;
}

static bool suits_parameter(const struct demand *demand, struct slice values)
{
    const struct preset_parameter *parameter = demand->parameter;
    struct room room;
    struct slice filled = fill_text(slice_of(demand->pattern), values, &room);
    for (size_t i = 0; i < parameter->refused_endings.count; i++) {
        if (slice_ends_with_nocase(filled, slice_of(parameter->refused_endings.items[i])))
            return false;
    }
    unsigned segments = 0;
    for (; filled.len > 0; segments++)
        slice_next(&filled, '/');
    return parameter->segments == 0 || segments == parameter->segments;
}

const struct demand_kind parameter_demand = { "", suits_parameter };

static void describe_parameter(const struct preset_parameter *parameter, struct buffer *out)
{
    buffer_printf(out, "value of '%s'", parameter->name);
    if (parameter->segments == 1)
        buffer_add_text(out, "; it has no slash");
    else if (parameter->segments > 1)
        buffer_printf(out, "; it has %u parts between slashes", parameter->segments);
    for (size_t i = 0; i < parameter->refused_endings.count; i++)
        buffer_printf(out, "%s %s", i == 0 ? "; it cannot end in" : " or",
                      parameter->refused_endings.items[i]);
}

static void report_unfit(const struct demand *demand, struct slice values, struct error *error)
{
    struct buffer text = { 0 };
    struct room room;
    struct slice pattern = slice_of(demand->pattern);
    for (struct slice rest = pattern, before; slice_take_until(&rest, TEXT_DELIMITER, &before);) {
        struct slice form = slice_next(&rest, TEXT_DELIMITER), name = slice_next(&form, ':');
        buffer_printf(&text, "%s--set %.*s", text.len > 0 ? ", " : "", SLICE_ARG(name));
    }
    struct slice filled = fill_text(pattern, values, &room);
    buffer_printf(&text, ": '%.*s' is no %s", SLICE_ARG(filled), demand->kind->noun);
    if (demand->parameter)
        describe_parameter(demand->parameter, &text);
    error_format(error, "%s", buffer_string(&text));
    buffer_free(&text);
}

bool profile_is_filled(const struct profile *profile, struct slice values, struct error *error)
{
    const struct wanted_values *wanted = &profile->wanted;
    for (size_t i = 0; i < wanted->names.count; i++) {
        struct slice name = slice_of(wanted->names.items[i]), value = values_find(values, name);
        if (value.len == 0)
            return FAIL(error, "profile '%s' needs --set %s=VALUE", profile->name, name.ptr);
        if (!check_value(name, value, error))
            return false;
    }
    for (size_t i = 0; i < wanted->demands.count; i++) {
        const struct demand *demand = &wanted->demands.items[i];
        if (!demand->kind->is_met(demand, values)) {
            report_unfit(demand, values, error);
            return false;
        }
    }
    return true;
}

bool profile_uses_all(const struct profile *profile, struct slice values, struct error *error)
{
    while (values.len > 0) {
        struct slice line = slice_next(&values, '\n');
        struct suggestion suggestion = { .typed = slice_next(&line, '=') };
        bool is_used = false;
        for (size_t i = 0; i < profile->wanted.names.count; i++) {
            suggestion_offer(&suggestion, profile->wanted.names.items[i]);
            is_used |= slice_equal(suggestion.typed, slice_of(profile->wanted.names.items[i]));
        }
        if (!suggestion.nearest)
            return FAIL(error, "--set %.*s: profile '%s' has no variables", SLICE_ARG(suggestion.typed),
                        profile->name);
        if (!is_used)
            return FAIL(error, "--set %.*s: profile '%s' has no such variable; the nearest is '%s'",
                        SLICE_ARG(suggestion.typed), profile->name, suggestion.nearest);
    }
    return true;
}

bool profile_check_values(const struct profile *profile, struct slice values, struct error *error)
{
    return profile_uses_all(profile, values, error) && profile_is_filled(profile, values, error);
}
