/* Reading a rule's `audience`, `content` and `impact`. */
#include "loader.h"

#include "keygate/inspect/json.h"
#include "keygate/policy/brief_syntax.h"

void report_unknown_blank(struct loader *loader, struct slice inside)
{
    LOADER_ERROR(loader,
                 "'{%.*s}' is not a field such as {/channel}, {/amount in /currency}, {$2}, "
                 "{$2..-1}, {$method} or {$host}",
                 SLICE_ARG(inside));
}

/* A brief is made from the request alone, so it names a variable and does not fill it. */
static struct slice name_variables(struct loader *loader, struct slice phrase)
{
    struct buffer text = { 0 };
    struct slice before;
    loader_mention(loader, phrase, NULL, true);
    for (struct rule_variable variable; variable_take(&phrase, &before, &variable);)
        buffer_printf(&text, "%.*s(this sandbox's %.*s)", SLICE_ARG(before), SLICE_ARG(variable.name));
    buffer_add(&text, phrase);
    return loader_keep(loader, &text);
}

static bool check_blanks(struct loader *loader, struct slice phrase)
{
    struct slice rest = phrase, before, inside;
    bool has_stray_brace = false;
    for (struct blank blank; phrase_take_blank(&rest, &before, &inside);) {
        has_stray_brace |= slice_has(before, '}');
        if (!blank_parse(inside, &blank)) {
            report_unknown_blank(loader, inside);
            return false;
        }
    }
    has_stray_brace |= slice_has(rest, '{') || slice_has(rest, '}');
    if (has_stray_brace)
        LOADER_ERROR(loader, "a brace in '%.*s' has no partner", SLICE_ARG(phrase));
    return !has_stray_brace;
}

/* One bare word is far more likely a pointer that lacks its slash than a phrase. */
static bool is_source(struct slice value)
{
    return slice_starts_with(value, SLICE("/")) ? json_pointer_is_valid(value)
                                                : slice_has(value, ' ') || slice_has(value, '{');
}

void read_brief_source(struct loader *loader, struct slice value, void *field)
{
    if (!slice_starts_with(value, SLICE("/")))
        value = name_variables(loader, value);
    bool is_rest = slice_equal(value, ALL_THE_REST);
    if (!is_rest && !is_source(value))
        LOADER_ERROR(loader,
                     "'%.*s' is not a JSON pointer, such as /channel or /to/*/email, nor a phrase, such as "
                     "channel {/channel}",
                     SLICE_ARG(value));
    else if (slice_starts_with(value, SLICE("/")) || check_blanks(loader, value))
        read_texts(loader, value, field);
}

void read_impact(struct loader *loader, struct slice value, void *field)
{
    value = name_variables(loader, value);
    if (check_blanks(loader, value))
        read_text(loader, value, field);
}
