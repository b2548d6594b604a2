#include "template.h"

#include "policy/fill.h"

static struct argument *arguments_find(const struct arguments *arguments, struct slice name)
{
    for (size_t i = 0; i < arguments->count; i++) {
        if (slice_equal_nocase(name, slice_of(arguments->items[i].name)))
            return &arguments->items[i];
    }
    return NULL;
}

static bool is_when(const struct ini_entry *entry)
{
    return slice_equal_nocase(entry->key, SLICE("when"));
}

static bool holds(struct loader *loader, struct slice condition, const struct arguments *arguments)
{
    struct slice value = condition;
    const struct argument *argument = arguments_find(arguments, slice_next(&value, ' '));
    if (!argument || !slice_skip(&value, SLICE("is "))) {
        LOADER_ERROR(loader, "'%.*s' is not PARAMETER is VALUE, is set, or is unset", SLICE_ARG(condition));
        return false;
    }
    if (slice_equal(value, SLICE("set")) || slice_equal(value, SLICE("unset")))
        return (argument->line > 0) == slice_equal(value, SLICE("set"));
    if (argument->values.count == 1 && variable_first_name(slice_of(argument->values.items[0])).len > 0)
        LOADER_ERROR(loader,
                     "'when = %.*s' is settled as the policy is read, so '%s' takes no variable: "
                     "write a [service] and a profile for each value",
                     SLICE_ARG(condition), argument->name);
    return argument->values.count == 1 && slice_equal_nocase(value, slice_of(argument->values.items[0]));
}

bool template_applies(struct loader *loader, const struct ini_section *template,
                      const struct arguments *arguments)
{
    for (size_t i = 0; i < template->entries.count; i++) {
        const struct ini_entry *entry = &template->entries.items[i];
        loader->at = (struct location){ template->location.file, entry->line };
        if (is_when(entry) && !holds(loader, entry->value, arguments))
            return false;
    }
    return true;
}

struct filler {
    const struct arguments *arguments;
    struct buffer start, out; /* of the word so far; of the whole value */
    size_t words;             /* that this one has become */
    unsigned line;
};

/* {NAME:encoded} is for a URL that holds a whole path in one segment. It passes on to the value's variables.
 */
static void add_value(struct slice value, bool is_encoded, struct buffer *out)
{
    struct slice before;
    for (struct rule_variable variable; is_encoded && variable_take(&value, &before, &variable);) {
        value_write(before, true, out);
        buffer_printf(out, "{%.*s:encoded}", SLICE_ARG(variable.name));
    }
    value_write(value, is_encoded, out);
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each parameter in the word */
static void fill_word(struct filler *filler, struct slice rest)
{
    for (struct slice before, after, form; after = rest, slice_take_until(&after, '{', &before);) {
        const struct argument *argument = slice_take_until(&after, '}', &form)
                                              ? arguments_find(filler->arguments, slice_next(&form, ':'))
                                              : NULL;
        buffer_add(&filler->start, slice_head(rest, before.len + !argument));
        rest = slice_from(rest, before.len + 1);
        if (!argument)
            continue;
        filler->line = argument->line ? argument->line : filler->line;
        for (size_t i = 0, len = filler->start.len; i < argument->values.count && !filler->start.failed;
             i++) {
            buffer_truncate(&filler->start, len);
            add_value(slice_of(argument->values.items[i]), slice_equal(form, SLICE("encoded")),
                      &filler->start);
            fill_word(filler, after);
        }
        return;
    }
    buffer_add_text(&filler->out, filler->words++ > 0 ? ", " : "");
    buffer_add(&filler->out, buffer_slice(&filler->start));
    buffer_add(&filler->out, rest);
}

static struct ini_entry fill_entry(struct loader *loader, struct ini_entry entry,
                                   const struct arguments *arguments, const struct location *blame)
{
    struct filler filler = { .arguments = arguments, .line = blame ? blame->line : 0 };
    for (struct slice rest = entry.value; rest.len > 0 && !filler.start.failed;) {
        size_t len = 0;
        while (len < rest.len && !ascii_is_one_of(rest.ptr[len], " \t,"))
            len++;
        buffer_truncate(&filler.start, 0);
        filler.words = 0;
        fill_word(&filler, slice_head(rest, len));
        buffer_add(&filler.out, slice_head(slice_from(rest, len), 1));
        rest = slice_from(rest, len + 1);
    }
    entry.value = slice_of(arena_string(loader->arena, buffer_slice(&filler.out)));
    entry.line = blame ? filler.line : entry.line;
    loader->arena->failed |= filler.start.failed || filler.out.failed;
    buffer_free(&filler.start);
    buffer_free(&filler.out);
    return entry;
}

/* A mistyped parameter would otherwise become a variable. */
static void check_parameters(struct loader *loader, const struct ini_section *template,
                             const struct ini_entry *entry, const struct arguments *arguments)
{
    struct slice rest = entry->value, before;
    for (struct rule_variable variable; variable_take(&rest, &before, &variable);) {
        if (variable.form != FORM_LITERAL && !arguments_find(arguments, variable.name))
            diagnostics_error(loader->diagnostics, (struct location){ template->location.file, entry->line },
                              "the preset has no [parameter %.*s]", SLICE_ARG(variable.name));
    }
}

struct ini_section template_fill(struct loader *loader, const struct ini_section *template,
                                 const struct arguments *arguments, const struct location *blame)
{
    struct ini_section section = {
        template->kind, template->name, blame ? *blame : template->location, { 0 }, NULL
    };
    for (size_t i = 0; i < template->entries.count; i++) {
        if (is_when(&template->entries.items[i]))
            continue;
        check_parameters(loader, template, &template->entries.items[i], arguments);
        struct ini_entry entry = fill_entry(loader, template->entries.items[i], arguments, blame);
        ARENA_PUSH(loader->arena, &section.entries, entry);
    }
    return section;
}
