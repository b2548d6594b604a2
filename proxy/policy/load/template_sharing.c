/* What a preset's rules have in common: included files, [shared NAME] and [list NAME]. */
#include "template.h"

#define EACH_OPENING "{each:"

enum { LISTS_IN_A_RULE_MAX = 4 };

struct ini_sections template_with_includes(struct loader *loader, const struct ini_sections *templates,
                                           const struct preset *preset)
{
    if (preset->includes.count == 0)
        return *templates;
    struct ini_sections all = { 0 };
    for (size_t i = 0; i < templates->count; i++)
        ARENA_PUSH(loader->arena, &all, templates->items[i]);
    for (size_t i = 0; i < preset->includes.count; i++) {
        const struct preset_file *file = preset_find_shared(slice_of(preset->includes.items[i]));
        if (file)
            ini_read(file->name, file->text, loader->arena, &all, loader->diagnostics);
    }
    return all;
}

/* Adds the lines of each [shared NAME] that applies. False if the preset has none of that name. */
static bool add_shared_lines(struct loader *loader, const struct arguments *arguments,
                             const struct ini_sections *templates, struct slice name,
                             struct ini_section *rule)
{
    bool exists = false;
    for (size_t i = 0; i < templates->count; i++) {
        const struct ini_section *shared = &templates->items[i];
        if (!ini_is_kind(shared, "shared") || !slice_equal(shared->name, name))
            continue;
        exists = true;
        if (!template_applies(loader, shared, arguments))
            continue;
        for (size_t j = 0; j < shared->entries.count; j++)
            ARENA_PUSH(loader->arena, &rule->entries, shared->entries.items[j]);
    }
    return exists;
}

struct ini_section template_with_shared_lines(struct loader *loader, const struct ini_sections *templates,
                                              const struct ini_section *template,
                                              const struct arguments *arguments)
{
    if (!ini_find(template, SLICE("use")))
        return *template;
    struct ini_section whole = { .kind = template->kind,
                                 .name = template->name,
                                 .location = template->location };
    for (size_t i = 0; i < template->entries.count; i++) {
        const struct ini_entry *entry = &template->entries.items[i];
        if (!slice_equal_nocase(entry->key, SLICE("use")))
            ARENA_PUSH(loader->arena, &whole.entries, *entry);
        else if (!add_shared_lines(loader, arguments, templates, entry->value, &whole))
            diagnostics_error(loader->diagnostics, (struct location){ template->location.file, entry->line },
                              "there is no [shared %.*s]", SLICE_ARG(entry->value));
    }
    return whole;
}

/* The first {each:NAME} in the rule, with its braces. Empty if there is none. */
static struct slice find_mark(const struct ini_section *rule)
{
    for (size_t i = 0; i < rule->entries.count; i++) {
        struct slice value = rule->entries.items[i].value;
        struct slice rest = slice_from(value, slice_find(value, SLICE(EACH_OPENING)));
        size_t end = slice_find(rest, SLICE("}"));
        if (end < rest.len)
            return slice_head(rest, end + 1);
    }
    return SLICE("");
}

static const struct ini_section *find_list(const struct ini_sections *templates, struct slice name)
{
    for (size_t i = 0; i < templates->count; i++) {
        if (ini_is_kind(&templates->items[i], "list") && slice_equal(templates->items[i].name, name))
            return &templates->items[i];
    }
    return NULL;
}

/* The rule with `item` in each place where it has `mark`. */
static struct ini_section with_item(struct loader *loader, const struct ini_section *rule, struct slice mark,
                                    struct slice item)
{
    struct ini_section copy = { .kind = rule->kind, .name = rule->name, .location = rule->location };
    for (size_t i = 0; i < rule->entries.count; i++) {
        struct ini_entry entry = rule->entries.items[i];
        for (size_t at = 0; !loader->arena->failed; at += item.len) {
            at += slice_find(slice_from(entry.value, at), mark);
            if (at >= entry.value.len)
                break;
            struct slice before = slice_head(entry.value, at), after = slice_from(entry.value, at + mark.len);
            entry.value =
                loader_printf(loader, "%.*s%.*s%.*s", SLICE_ARG(before), SLICE_ARG(item), SLICE_ARG(after));
        }
        ARENA_PUSH(loader->arena, &copy.entries, entry);
    }
    return copy;
}

/* False after an error. An empty list is one, since it would drop a guard without a word. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each list in the rule, up to LISTS_IN_A_RULE_MAX */
static bool repeat(struct loader *loader, const struct ini_sections *templates,
                   const struct ini_section *rule, unsigned depth, struct ini_sections *repeated)
{
    struct slice mark = find_mark(rule);
    if (mark.len == 0) {
        ARENA_PUSH(loader->arena, repeated, *rule);
        return true;
    }
    struct slice name = slice_from(slice_head(mark, mark.len - 1), strlen(EACH_OPENING));
    const struct ini_section *list = find_list(templates, name);
    if (!list || list->entries.count == 0) {
        diagnostics_error(loader->diagnostics, rule->location, "there is no [list %.*s] with an item",
                          SLICE_ARG(name));
        return false;
    }
    if (depth == LISTS_IN_A_RULE_MAX) {
        diagnostics_error(loader->diagnostics, rule->location,
                          "a rule can use at most %d lists, and no list can name itself",
                          LISTS_IN_A_RULE_MAX);
        return false;
    }
    for (size_t i = 0; i < list->entries.count; i++) {
        const struct ini_entry *entry = &list->entries.items[i];
        if (!slice_equal_nocase(entry->key, SLICE("item"))) {
            diagnostics_error(loader->diagnostics, (struct location){ list->location.file, entry->line },
                              "a [list] has only 'item' lines");
            return false;
        }
        struct ini_section copy = with_item(loader, rule, mark, entry->value);
        if (!repeat(loader, templates, &copy, depth + 1, repeated))
            return false;
    }
    return true;
}

struct ini_sections template_repeat(struct loader *loader, const struct ini_sections *templates,
                                    const struct ini_section *rule)
{
    struct ini_sections repeated = { 0 };
    return repeat(loader, templates, rule, 0, &repeated) ? repeated : (struct ini_sections){ 0 };
}
