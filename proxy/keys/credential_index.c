#include "keygate/keys/credential_index.h"

/* A name from some pattern, with the credentials for it and for hosts below it that have no nearer name. */
struct named_host {
    struct table_entry entry;
    struct credentials credentials;
};

static struct named_host *find(const struct credential_index *index, struct slice name)
{
    struct table_entry *entry = table_find(&index->by_name, name);
    return entry ? CONTAINER_OF(entry, struct named_host, entry) : NULL;
}

static bool has_name(const struct host_pattern *pattern)
{
    return pattern->kind == HOST_EXACT || pattern->kind == HOST_BELOW;
}

static void add_names(struct credential_index *index, const struct credential *credential,
                      struct arena *arena)
{
    for (size_t i = 0; i < credential->hosts.count; i++) {
        struct slice name = slice_of(credential->hosts.items[i].name);
        if (!has_name(&credential->hosts.items[i]) || find(index, name))
            continue;
        struct named_host *host = arena_alloc(arena, sizeof *host);
        if (host)
            table_add(&index->by_name, &host->entry, name);
    }
}

static void add_once(struct credentials *list, const struct credential *credential, struct arena *arena)
{
    if (list->count == 0 || list->items[list->count - 1] != credential)
        ARENA_PUSH(arena, list, credential);
}

/* Lists the credential under each name that ends with `ending`. */
static void list_under_all(struct credential_index *index, struct slice ending,
                           const struct credential *credential, struct arena *arena)
{
    for (struct table_entry *entry = NULL; (entry = table_walk(&index->by_name, entry));) {
        if (slice_ends_with(entry->key, ending))
            add_once(&CONTAINER_OF(entry, struct named_host, entry)->credentials, credential, arena);
    }
}

static void list_everywhere(struct credential_index *index, const struct credential *credential,
                            struct arena *arena)
{
    list_under_all(index, SLICE(""), credential, arena);
    add_once(&index->elsewhere, credential, arena);
}

static void list_by_hosts(struct credential_index *index, const struct credential *credential,
                          struct arena *arena)
{
    for (size_t i = 0; i < credential->hosts.count; i++) {
        const struct host_pattern *pattern = &credential->hosts.items[i];
        struct named_host *host = find(index, slice_of(pattern->name));
        if (!has_name(pattern))
            list_everywhere(index, credential, arena);
        else if (pattern->kind == HOST_BELOW)
            list_under_all(index, slice_of(pattern->name), credential, arena);
        else if (host)
            add_once(&host->credentials, credential, arena);
    }
}

static bool are_read_alike(const struct shared_place *one, const struct shared_place *other)
{
    if (one->type != other->type || one->place->kind != other->place->kind)
        return false;
    return one->place->key_at == other->place->key_at && slice_equal(one->place->name, other->place->name);
}

static void add_place(struct credential_index *index, struct shared_place shared, struct arena *arena)
{
    if (shared.place->kind == PLACE_FORM || shared.place->kind == PLACE_JSON ||
        shared.place->kind == PLACE_MESSAGE)
        return;
    for (size_t i = 0; i < index->places.count; i++) {
        if (are_read_alike(&index->places.items[i], &shared))
            return;
    }
    ARENA_PUSH(arena, &index->places, shared);
}

void credential_index_build(struct credential_index *index, struct credentials all, struct arena *arena)
{
    *index = (struct credential_index){ .by_name.has_trusted_keys = true };
    for (size_t i = 0; i < all.count; i++)
        add_names(index, all.items[i], arena);
    for (size_t i = 0; i < all.count; i++) {
        const struct credential *credential = all.items[i];
        if (credential_is_captured(credential)) {
            list_everywhere(index, credential, arena);
            continue;
        }
        list_by_hosts(index, credential, arena);
        for (size_t j = 0; j < credential->places.count; j++)
            add_place(index, (struct shared_place){ &credential->places.items[j], credential->type }, arena);
    }
}

void credential_index_free(struct credential_index *index)
{
    table_free(&index->by_name);
}

struct credentials credentials_near(const struct credential_index *index, const struct host *host)
{
    for (struct slice name = slice_of(host->name); name.len > 0; slice_next(&name, '.')) {
        const struct named_host *named = find(index, name);
        if (named)
            return named->credentials;
    }
    return index->elsewhere;
}
