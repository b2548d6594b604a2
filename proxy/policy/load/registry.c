#include "keygate/policy/registry.h"

#include "loader.h"

static const unsigned char text[] = {
#include "registries.inc"
};

#define AT(member) offsetof(struct registry, member)

static const struct key keys[] = {
    { "tool", KEY_REQUIRED_SINGLE, read_text, AT(tool), NULL },
    { "program", KEY_REQUIRED_LIST, read_texts, AT(programs), NULL },
    { "arguments", KEY_REQUIRED_LIST, read_texts, AT(arguments), NULL },
    { "url_after", KEY_SINGLE, read_text, AT(url_after), NULL },
    { "ending", KEY_LIST, read_texts, AT(endings), NULL },
    { "bare_host", KEY_SINGLE, read_flag, AT(is_bare_host), NULL },
    { "optional", KEY_SINGLE, read_flag, AT(is_optional), NULL },
    { "variables", KEY_LIST, read_texts, AT(variables), NULL },
    { "path_variables", KEY_LIST, read_texts, AT(path_variables), NULL },
    { "files", KEY_LIST, read_texts, AT(files), NULL },
    { "probe", KEY_SINGLE, read_text, AT(probe), NULL },
    { "link_after", KEY_SINGLE, read_text, AT(link_after), NULL },
    { "set", KEY_SINGLE, read_text, AT(set), NULL },
    { "show", KEY_SINGLE, read_text, AT(shown_file), NULL },
    { "fetches", KEY_SINGLE, read_flag, AT(fetches), NULL },
    { 0 },
};

struct registries registries_of(const char *tool, struct arena *arena)
{
    struct registries found = { 0 };
    struct ini_sections sections = { 0 };
    struct diagnostics diagnostics = { 0 };
    struct loader loader = { .arena = arena, .diagnostics = &diagnostics };
    ini_read("registries.ini", (struct slice){ (const char *)text, sizeof text }, arena, &sections,
             &diagnostics);
    for (size_t i = 0; i < sections.count; i++) {
        struct registry *registry = arena_alloc(arena, sizeof *registry);
        if (!registry)
            break;
        registry->name = arena_string(arena, sections.items[i].name);
        loader_read_keys(&loader, keys, NULL, &sections.items[i], registry);
        if (diagnostics.errors == 0 && strcmp(registry->tool, tool) == 0)
            ARENA_PUSH(arena, &found, (const struct registry *)registry);
    }
    diagnostics_free(&diagnostics);
    return found;
}
