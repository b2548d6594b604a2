/* [hosts], which gives names their addresses. */
#include "loader.h"

static bool is_pinned(const struct table *pins, struct slice name, uint16_t port)
{
    for (const struct table_entry *entry = table_find(pins, name); entry; entry = table_find_next(entry)) {
        if (CONTAINER_OF(entry, struct pin, entry)->port == port)
            return true;
    }
    return false;
}

static void read_pin(struct loader *loader, const struct ini_entry *entry)
{
    struct pin *pin = arena_alloc(loader->arena, sizeof *pin);
    struct slice name, list = entry->value;
    struct host host;
    if (!pin)
        return;
    if (!authority_split(ini_unquote(entry->key), &name, &pin->port) || !host_parse(name, &host)) {
        LOADER_ERROR(loader, "'%.*s' is not a host name, with or without a port", SLICE_ARG(entry->key));
        return;
    }
    if (is_pinned(&loader_policy(loader)->pins, slice_of(host.name), pin->port))
        LOADER_ERROR(loader, "'%.*s' is repeated; list its addresses on one line", SLICE_ARG(entry->key));

    size_t count = 0;
    for (struct slice item; ini_take_item(&list, loader->arena, &item); count++)
        read_address(loader, item, 0, &pin->addresses);
    if (count == 0 || count > PIN_ADDRESSES_MAX)
        LOADER_ERROR(loader, "'%.*s' needs from 1 to %d addresses", SLICE_ARG(entry->key), PIN_ADDRESSES_MAX);
    table_add(&loader_policy(loader)->pins, &pin->entry,
              slice_of(arena_string(loader->arena, slice_of(host.name))));
}

const struct section_kind hosts_section = {
    .name = "hosts",
    .heading = "[hosts]",
    .description =
        "Each line pins a name to up to 16 fixed addresses, with no DNS lookup. `crm.example.com = "
        "10.0.4.7` covers ports 80 and 443, and `crm.example.com:8443 = 127.0.0.1:4443` sends one port "
        "to another.\n\n"
        "A pinned address may be private. A pin allows nothing by itself: rules and the certificate "
        "check go by the name and port in the request.",
    .read_entry = read_pin,
};
