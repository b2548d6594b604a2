/* The scalars in a field's arguments, whether the document spells them out or its variables do. */
#include "syntax.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/graphql_fields.h"

enum { TEXT_MAX = 2048, PATH_LEN_MAX = 512 };

#define UNCLEAR OBSTACLE(UNREADABLE, "a GraphQL argument or variable is malformed, ambiguous or too large")

struct reader {
    struct inspection *inspection;
    const struct graphql_field *field;
    struct buffer path, text;
    struct buffer *scalars;
    bool is_in_default; /* where no variable may stand */
};

static bool spend(struct reader *reader, size_t bytes)
{
    return !inspection_spend(reader->inspection, (bytes + 1) * EFFORT_EACH_VALUE).kind;
}

static bool is_name_character(char c)
{
    return ascii_is_alnum(c) || c == '_';
}

/* A scalar is kept as its kind, its path, NUL, its text and NUL. */
static bool add_scalar(struct reader *reader, unsigned kind, struct slice text)
{
    if (text.len > TEXT_MAX || slice_has(text, '\0'))
        kind = SCALAR_UNREAD;
    buffer_add_byte(reader->scalars, (char)('0' + kind));
    buffer_add(reader->scalars, buffer_slice(&reader->path));
    buffer_add_byte(reader->scalars, '\0');
    buffer_add(reader->scalars, kind == SCALAR_UNREAD ? SLICE("") : text);
    buffer_add_byte(reader->scalars, '\0');
    return !reader->scalars->failed && !reader->text.failed && spend(reader, reader->path.len / 8);
}

bool graphql_take_scalar(struct slice *scalars, struct graphql_scalar *scalar)
{
    struct slice kind;
    if (!slice_take(scalars, 1, &kind))
        return false;
    scalar->kind = (unsigned)(kind.ptr[0] - '0');
    scalar->path = slice_next(scalars, '\0');
    scalar->text = slice_next(scalars, '\0');
    return true;
}

/* Anything but a string. */
static bool add_word(struct reader *reader, struct slice word)
{
    bool is_boolean = slice_equal(word, SLICE("true")) || slice_equal(word, SLICE("false"));
    return slice_equal(word, SLICE("null")) ||
           add_scalar(reader, is_boolean ? SCALAR_BOOLEAN : SCALAR_TEXT, word);
}

/* `quoted` has only escapes that JSON has too. */
static bool add_string(struct reader *reader, struct slice quoted)
{
    if (quoted.len > TEXT_MAX)
        return add_scalar(reader, SCALAR_UNREAD, SLICE(""));
    buffer_truncate(&reader->text, 0);
    json_write_meaning(quoted, &reader->text);
    return add_scalar(reader, SCALAR_TEXT, buffer_slice(&reader->text));
}

static bool enter(struct reader *reader, size_t outer_len, struct slice name)
{
    buffer_truncate(&reader->path, outer_len);
    buffer_add_text(&reader->path, outer_len > 0 ? "." : "");
    buffer_add(&reader->path, name);
    return !reader->path.failed && reader->path.len <= PATH_LEN_MAX && slice_all(name, is_name_character);
}

/* NOLINTNEXTLINE(misc-no-recursion): json_check() has bounded the depth */
static bool read_json(struct reader *reader, struct slice value)
{
    struct json_cursor cursor = json_enter(value);
    size_t outer_len = reader->path.len;
    cursor.memo = &reader->inspection->memo;
    if (!spend(reader, size_min(value.len, TEXT_MAX) / 8))
        return false;
    if (json_opens_with(value, '"'))
        return add_string(reader, value);
    if (!cursor.has_keys && !json_opens_with(value, '['))
        return add_word(reader, value);
    for (struct slice each; json_next(&cursor, &each);) {
        if ((cursor.has_keys && !enter(reader, outer_len, cursor.key)) || !read_json(reader, each))
            return false;
    }
    buffer_truncate(&reader->path, outer_len);
    return true;
}

/* Servers differ on a block string's indentation, and on surrogates and braces in \u escapes. */
static bool is_read_alike(struct slice quoted)
{
    if (slice_starts_with(quoted, SLICE("\"\"\"")) || !utf8_is_valid(quoted))
        return false;
    for (struct slice before; slice_take_until(&quoted, '\\', &before);) {
        if (!slice_skip(&quoted, SLICE("\"")))
            return false;
    }
    return true;
}

/* `*fallback` starts at the variable's default, and is empty if it has none. */
static bool find_default(struct slice definitions, struct slice name, struct slice *fallback)
{
    struct slice defined = { 0 };
    size_t count = 0;
    *fallback = SLICE("");
    for (struct token token; (token = graphql_take_token(&definitions)).kind > TOKEN_END;) {
        if (token.kind != TOKEN_PUNCTUATOR)
            continue;
        if (token.text.ptr[0] == '$' && graphql_take_name(&definitions, &defined))
            count += slice_equal(defined, name);
        else if (token.text.ptr[0] == '=' && slice_equal(defined, name))
            *fallback = definitions;
    }
    return count == 1;
}

static bool read_value(struct reader *reader, struct slice *rest);

/* NOLINTNEXTLINE(misc-no-recursion): a default holds no variable */
static bool read_variable(struct reader *reader, struct slice *rest)
{
    const struct graphql_field *field = reader->field;
    struct slice name, given, fallback;
    if (reader->is_in_default || !graphql_take_name(rest, &name) || !spend(reader, field->definitions.len))
        return false;
    if (!find_default(field->definitions, name, &fallback) ||
        !json_step(field->variables, name, &reader->inspection->memo, &given))
        return false;
    if (given.len > 0 && !slice_equal(given, SLICE("null")))
        return read_json(reader, given);
    /* Some servers use the default in place of a null, so those two may not differ. */
    if (given.len > 0 || fallback.len == 0)
        return fallback.len == 0 || slice_equal(graphql_take_token(&fallback).text, SLICE("null"));
    reader->is_in_default = true;
    bool ok = read_value(reader, &fallback);
    reader->is_in_default = false;
    return ok;
}

/* NOLINTNEXTLINE(misc-no-recursion): graphql_skip_brackets() has bounded the depth */
static bool read_members(struct reader *reader, struct slice *rest, const char *closer)
{
    size_t outer_len = reader->path.len;
    for (struct slice name; graphql_take_name(rest, &name);) {
        if (!enter(reader, outer_len, name) || !graphql_take_sign(rest, ":") || !read_value(reader, rest))
            return false;
    }
    buffer_truncate(&reader->path, outer_len);
    return graphql_take_sign(rest, closer);
}

/* NOLINTNEXTLINE(misc-no-recursion): graphql_skip_brackets() has bounded the depth */
static bool read_value(struct reader *reader, struct slice *rest)
{
    if (graphql_take_sign(rest, "$"))
        return read_variable(reader, rest);
    if (graphql_take_sign(rest, "{"))
        return read_members(reader, rest, "}");
    if (graphql_take_sign(rest, "[")) {
        while (!graphql_take_sign(rest, "]")) {
            if (!read_value(reader, rest))
                return false;
        }
        return true;
    }
    struct token token = graphql_take_token(rest);
    if (token.kind == TOKEN_STRING)
        return is_read_alike(token.text) ? add_string(reader, token.text)
                                         : add_scalar(reader, SCALAR_UNREAD, SLICE(""));
    return (token.kind == TOKEN_NAME || token.kind == TOKEN_NUMBER) && add_word(reader, token.text);
}

struct obstacle graphql_read_arguments(struct inspection *inspection, const struct graphql_field *field,
                                       struct buffer *scalars)
{
    struct obstacle obstacle = inspection_check_query(inspection, SLICE("variables"));
    if (obstacle.kind)
        return obstacle;
    struct slice rest = field->arguments, variables = field->variables;
    if (variables.len > 0 && !json_opens_with(variables, '{') && !slice_equal(variables, SLICE("null")))
        return OBSTACLE(UNREADABLE, "the GraphQL variables are not a JSON object");
    struct reader reader = { .inspection = inspection, .field = field, .scalars = scalars };
    bool ok = spend(&reader, rest.len + inspection->request->query.len) &&
              (!graphql_take_sign(&rest, "(") || read_members(&reader, &rest, ")"));
    buffer_free(&reader.path);
    buffer_free(&reader.text);
    obstacle = inspection_spend(inspection, 0);
    return ok || obstacle.kind ? obstacle : UNCLEAR;
}
