#include "fill.h"

static bool is_name_character(char c)
{
    return ascii_is_alnum(c) || c == '_' || c == '-';
}

bool variable_name_is_valid(struct slice name)
{
    return name.len > 0 && name.len <= VALUE_NAME_MAX && ascii_is_letter(name.ptr[0]) &&
           slice_all(name, is_name_character);
}

/* `text` starts with a brace. */
static bool parse_variable(struct slice text, struct rule_variable *variable)
{
    struct slice rest = slice_from(text, 1), form;
    if (!slice_take_until(&rest, '}', &form))
        return false;
    bool has_form = slice_has(form, ':');
    variable->written = slice_head(text, form.len + 2);
    variable->name = slice_next(&form, ':');
    variable->form = slice_equal(form, SLICE("encoded"))   ? FORM_ENCODED
                     : slice_equal(form, SLICE("literal")) ? FORM_LITERAL
                                                           : FORM_PLAIN;
    return variable_name_is_valid(variable->name) && has_form == (variable->form != FORM_PLAIN);
}

bool variable_take(struct slice *rest, struct slice *before, struct rule_variable *variable)
{
    for (size_t i = 0; i < rest->len; i++) {
        if (rest->ptr[i] != '{' || (i > 0 && ascii_is_one_of(rest->ptr[i - 1], "{$")) ||
            !parse_variable(slice_from(*rest, i), variable))
            continue;
        *before = slice_head(*rest, i);
        *rest = slice_from(*rest, i + variable->written.len);
        return true;
    }
    return false;
}

struct slice variable_first_name(struct slice text)
{
    struct slice before;
    for (struct rule_variable variable; variable_take(&text, &before, &variable);) {
        if (variable.form != FORM_LITERAL)
            return variable.name;
    }
    return SLICE("");
}

static size_t put(struct room *room, size_t len, struct slice text)
{
    text = slice_head(text, sizeof room->text - len);
    if (text.len > 0)
        memcpy(room->text + len, text.ptr, text.len);
    return len + text.len;
}

struct slice fill_variables(struct slice pattern, enum delimiter delimiter, bool encodes, struct slice values,
                            struct room *room)
{
    if (!slice_has(pattern, (char)delimiter))
        return pattern;
    size_t len = 0;
    for (struct slice before; slice_take_until(&pattern, (char)delimiter, &before);) {
        struct slice form = slice_next(&pattern, (char)delimiter);
        struct slice value = values_find(values, slice_next(&form, ':'));
        len = put(room, len, before);
        for (struct slice part; encodes && form.len > 0 && slice_take_until(&value, '/', &part);)
            len = put(room, put(room, len, part), SLICE("%2F"));
        len = put(room, len, value);
    }
    return (struct slice){ room->text, put(room, len, pattern) };
}

static bool is_host_character(char c)
{
    return is_name_character(c) || c == '.';
}

bool fill_host(const char *template, struct slice values, struct host_pattern *host)
{
    for (struct slice rest = slice_of(template), before; slice_take_until(&rest, TEXT_DELIMITER, &before);) {
        struct slice form = slice_next(&rest, TEXT_DELIMITER);
        if (!slice_all(values_find(values, slice_next(&form, ':')), is_host_character))
            return false;
    }
    struct room room;
    struct error ignored;
    return host_pattern_parse(fill_text(slice_of(template), values, &room), host, &ignored) &&
           (host->kind == HOST_EXACT || host->kind == HOST_BELOW);
}

void value_write(struct slice value, bool is_encoded, struct buffer *out)
{
    for (struct slice before; is_encoded && slice_take_until(&value, '/', &before);)
        buffer_printf(out, "%.*s%%2F", SLICE_ARG(before));
    buffer_add(out, value);
}

void values_write_into(struct slice values, struct slice text, struct buffer *out)
{
    struct slice before;
    for (struct rule_variable variable; variable_take(&text, &before, &variable);) {
        struct slice value = variable.form == FORM_LITERAL ? SLICE("") : values_find(values, variable.name);
        buffer_add(out, before);
        if (value.len > 0)
            value_write(value, variable.form == FORM_ENCODED, out);
        else
            buffer_add(out, variable.written);
    }
    buffer_add(out, text);
}
