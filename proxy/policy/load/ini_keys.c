/* Reading a section's lines by a table of its keys. */
#include "loader.h"

enum { KEYS_MAX = 48 };

static bool is_single(const struct key *key)
{
    return key->form == KEY_SINGLE || key->form == KEY_REQUIRED_SINGLE;
}

static void read_value(struct loader *loader, const struct key *key, struct slice value, void *object)
{
    void *field = (char *)object + key->offset;
    bool any = false;
    if (is_single(key) || key->form == KEY_LINES) {
        any = ini_unquote(value).len > 0;
        if (any)
            key->read(loader, ini_unquote(value), field);
    } else {
        for (struct slice item; ini_take_item(&value, loader->arena, &item); any = true)
            key->read(loader, item, field);
    }
    /* An empty condition would match everything, which is never what was meant. */
    if (!any && key->form != KEY_OPTIONAL_LIST)
        LOADER_ERROR(loader, "'%s' has no value", key->name);
}

const struct key *keys_find(const struct key *keys, struct slice name)
{
    while (keys->name && !slice_equal_nocase(name, slice_of(keys->name)))
        keys++;
    return keys->name ? keys : NULL;
}

static void report_unknown(struct loader *loader, const struct key *keys, const struct ini_section *section,
                           struct slice name)
{
    struct suggestion suggestion = { .typed = name };
    for (; keys->name; keys++)
        suggestion_offer(&suggestion, keys->name);
    LOADER_ERROR(loader, "unknown key '%.*s' in [%.*s]; the nearest is '%s'", SLICE_ARG(name),
                 SLICE_ARG(section->kind), suggestion.nearest);
}

void loader_read_keys(struct loader *loader, const struct key *keys, const struct ini_section *section,
                      void *object)
{
    unsigned first_line[KEYS_MAX] = { 0 };
    loader->at = section->location;
    for (size_t i = 0; i < section->entries.count; i++) {
        const struct ini_entry *entry = &section->entries.items[i];
        const struct key *key = keys_find(keys, entry->key);
        loader->at.line = entry->line;
        if (!key) {
            report_unknown(loader, keys, section, entry->key);
        } else if (is_single(key) && first_line[key - keys]) {
            LOADER_ERROR(loader, "'%s' is repeated; it was set on line %u", key->name,
                         first_line[key - keys]);
        } else {
            first_line[key - keys] = entry->line;
            if (loader_admits_variables(loader, section, key->name, entry->value))
                read_value(loader, key, entry->value, object);
        }
    }

    loader->at = section->location;
    for (const struct key *key = keys; key->name; key++) {
        if ((key->form == KEY_REQUIRED_LIST || key->form == KEY_REQUIRED_SINGLE) && !first_line[key - keys])
            LOADER_ERROR(loader, "[%.*s %.*s] needs '%s'", SLICE_ARG(section->kind), SLICE_ARG(section->name),
                         key->name);
    }
}
