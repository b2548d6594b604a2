/* Reading a section's lines by a table of its keys. */
#include "keygate/ini/loader.h"

#include "keygate/base/name.h"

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
        struct arena scratch = { 0 };
        struct arena *arena = key->form == KEY_OPTIONAL_LIST ? &scratch : loader->arena;
        for (struct slice item; ini_take_item(&value, arena, &item); any = true)
            key->read(loader, item, field);
        loader->arena->failed |= scratch.failed;
        arena_free(&scratch);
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

const struct key *kind_keys_find(const struct kind_keys *kinds, struct slice name)
{
    const struct key *key = NULL;
    for (size_t i = 0; !key && kinds->table(i); i++)
        key = keys_find(kinds->table(i), name);
    return key;
}

static void offer_keys(const struct key *keys, struct suggestion *suggestion)
{
    for (; keys->name; keys++)
        suggestion_offer(suggestion, keys->name);
}

static void report_unknown(struct loader *loader, const struct key *keys, const struct kind_keys *kinds,
                           const struct ini_section *section, struct slice name)
{
    struct suggestion suggestion = { .typed = name };
    offer_keys(keys, &suggestion);
    for (size_t i = 0; kinds && kinds->table(i); i++)
        offer_keys(kinds->table(i), &suggestion);
    LOADER_ERROR(loader, "unknown key '%.*s' in [%.*s]; the nearest is '%s'", SLICE_ARG(name),
                 SLICE_ARG(section->kind), suggestion.nearest);
}

void loader_read_entry(struct loader *loader, const struct key *key, const struct ini_section *section,
                       const struct ini_entry *entry, void *object)
{
    const struct ini_entry *first = is_single(key) ? ini_find(section, entry->key) : entry;
    if (first != entry)
        LOADER_ERROR(loader, "'%s' is repeated; it was set on line %u", key->name, first->line);
    else if (!loader->admits || loader->admits(loader, section, key->name, entry->value))
        read_value(loader, key, entry->value, object);
}

void loader_read_keys(struct loader *loader, const struct key *keys, const struct kind_keys *kinds,
                      const struct ini_section *section, void *object)
{
    loader->at = section->location;
    for (size_t i = 0; i < section->entries.count; i++) {
        const struct ini_entry *entry = &section->entries.items[i];
        const struct key *key = keys_find(keys, entry->key);
        loader->at.line = entry->line;
        if (key)
            loader_read_entry(loader, key, section, entry, object);
        else if (kinds && kind_keys_find(kinds, entry->key))
            kinds->read(loader, entry, object);
        else
            report_unknown(loader, keys, kinds, section, entry->key);
    }

    loader->at = section->location;
    for (const struct key *key = keys; key->name; key++) {
        if (key_is_required(key) && !ini_find(section, slice_of(key->name)))
            LOADER_ERROR(loader, "[%.*s %.*s] needs '%s'", SLICE_ARG(section->kind), SLICE_ARG(section->name),
                         key->name);
    }
}
