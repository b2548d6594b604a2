#include "keygate/jail/variables.h"
#include "keygate/jail/key_shapes.h"

#include "keygate/base/glob.h"

#include <unistd.h>

static const char *const inherited[] = {
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TZ",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TERM",
    "COLORTERM",
    "TERM_PROGRAM",
    "NO_COLOR",
    "FORCE_COLOR",
    "COLUMNS",
    "LINES",
    "EDITOR",
    "VISUAL",
    "PAGER",
    "CI",
    "VIRTUAL_ENV",
    "JAVA_HOME",
    "GOROOT",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
};

static bool is_inherited(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(inherited); i++) {
        if (glob_match_value(slice_of(inherited[i]), name))
            return true;
    }
    return false;
}

static const char **find(const struct variables *variables, struct slice name)
{
    for (size_t i = 0; i < variables->set.count; i++) {
        struct slice item = slice_of(variables->set.items[i]);
        if (slice_equal(slice_next(&item, '='), name))
            return &variables->set.items[i];
    }
    return NULL;
}

const char *variables_get(const struct variables *variables, struct slice name)
{
    const char **item = find(variables, name);
    return item ? *item + name.len + 1 : NULL;
}

void variables_unset(struct variables *variables, struct slice name)
{
    const char **item = find(variables, name);
    if (item)
        *item = variables->set.items[--variables->set.count];
}

void variables_set(struct variables *variables, struct slice name, struct slice value)
{
    struct buffer text = { 0 };
    buffer_printf(&text, "%.*s=%.*s", SLICE_ARG(name), SLICE_ARG(value));
    const char *item = arena_string(&variables->arena, buffer_slice(&text)), **old = find(variables, name);
    variables->arena.failed |= text.failed;
    if (old)
        *old = item;
    else
        ARENA_PUSH(&variables->arena, &variables->set, item);
    buffer_free(&text);
}

void variables_inherit(struct variables *variables)
{
    for (char **each = environ; *each; each++) {
        struct slice value = slice_of(*each), name;
        if (slice_take_until(&value, '=', &name) && is_inherited(name))
            variables_set(variables, name, value);
    }
}

void variables_list_dropped_keys(const struct variables *variables, struct buffer *out)
{
    for (char **each = environ; *each; each++) {
        struct slice value = slice_of(*each), name = slice_next(&value, '=');
        const char **passed = find(variables, name);
        if (value.len > 0 && !slice_starts_with(name, SLICE("KEYGATE_")) &&
            !(passed && slice_equal(slice_of(*passed), slice_of(*each))) &&
            (key_name_is_usual(name) || key_has_known_shape(value)))
            buffer_printf(out, "%s%.*s", out->len ? ", " : "", SLICE_ARG(name));
    }
}
