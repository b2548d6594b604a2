/* The table of credential types, and reading a [credential]'s keys by it. */
#include "keygate/keys/type_definition.h"

#include "keygate/http/packed_request.h"

const char *const credential_type_names[] = {
#define X(NAME, word) word,
    CREDENTIAL_TYPES(X)
#undef X
        NULL,
};

static const struct type_definition *const definitions[] = {
#define X(NAME, word) &type_definition_##NAME,
    CREDENTIAL_TYPES(X)
#undef X
};

const struct type_definition *type_definition(enum credential_type type)
{
    return definitions[type];
}

/* `type` may come after the keys that depend on it. Its own reader reports a word that is no type. */
bool credential_begin_type(struct loader *loader, struct credential *credential)
{
    const struct ini_entry *entry = ini_find(loader->section, SLICE("type"));
    for (size_t i = 0; entry && i < COUNT_OF(definitions); i++) {
        if (slice_equal_nocase(ini_unquote(entry->value), slice_of(credential_type_names[i])))
            credential->type = (enum credential_type)i;
    }
    credential->settings = arena_alloc(loader->arena, definitions[credential->type]->size);
    return credential->settings != NULL;
}

static const struct key *keys_at(size_t index)
{
    return index < COUNT_OF(definitions) ? definitions[index]->keys : NULL;
}

static void read_entry(struct loader *loader, const struct ini_entry *entry, void *object)
{
    struct credential *credential = object;
    const struct key *key = keys_find(definitions[credential->type]->keys, entry->key);
    if (key)
        loader_read_entry(loader, key, loader->section, entry, credential->settings);
    else if (entry == ini_find(loader->section, entry->key))
        LOADER_ERROR(loader, "'%s' does not go with 'type = %s'",
                     kind_keys_find(&credential_type_keys, entry->key)->name,
                     credential_type_names[credential->type]);
}

const struct kind_keys credential_type_keys = { keys_at, read_entry };

void credential_finish_type(struct loader *loader, struct credential *credential)
{
    const struct type_definition *definition = definitions[credential->type];
    for (const struct key *key = definition->keys; key->name; key++) {
        if (key_is_required(key) && !ini_find(loader->section, slice_of(key->name)))
            LOADER_ERROR(loader, "credential '%s' has 'type = %s', which needs '%s'", credential->name,
                         credential_type_names[credential->type], key->name);
    }
    if (definition->finish)
        definition->finish(loader, credential);
}

void read_provider_url(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = value;
    bool tls;
    if (!scheme_take(&rest, &tls) || !tls || !packed_request_can_address(value))
        LOADER_ERROR(loader, "'%.*s' is not an https:// URL; a secret travels only over TLS",
                     SLICE_ARG(value));
    read_text(loader, value, field);
}

void read_place(struct loader *loader, struct slice value, void *field)
{
    struct place place;
    struct error error;
    if (place_parse(value, loader->arena, &place, &error))
        ARENA_PUSH(loader->arena, (struct places *)field, place);
    else
        LOADER_ERROR(loader, "%s", error.text);
}
