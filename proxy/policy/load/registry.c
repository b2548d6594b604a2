#include "keygate/policy/registry.h"

#include "loader.h"

static const unsigned char text[] = {
#include "registries.inc"
};

#define AT(member) offsetof(struct registry, member)

static const struct key keys[] = {
    { "tool", KEY_REQUIRED_SINGLE, read_text, AT(tool), NULL,
      "What the user types. A tool may have several registries, and each becomes a `[service]`." },
    { "program", KEY_REQUIRED_LIST, read_texts, AT(programs), NULL,
      "The names of the program that prints the registry's URL. It is run from `/`, and connects to "
      "nothing." },
    { "arguments", KEY_REQUIRED_LIST, read_texts, AT(arguments), NULL, "That program's arguments." },
    { "url_after", KEY_SINGLE, read_text, AT(url_after), NULL,
      "Text in its output. The URL is the first one after this, on the same line." },
    { "ending", KEY_LIST, read_texts, AT(endings), NULL, "Endings to take off the URL." },
    { "bare_host", KEY_SINGLE, read_flag, AT(is_bare_host), "`no`",
      "`yes` if the program may print a host's name in place of a URL." },
    { "optional", KEY_SINGLE, read_flag, AT(is_optional), "`no`",
      "`yes` if it is no error for the program to print no URL." },
    { "variables", KEY_LIST, read_texts, AT(variables), NULL, "The user's variables that the program gets." },
    { "path_variables", KEY_LIST, read_texts, AT(path_variables), NULL,
      "More such variables, each of which names a file or folder. No jail may be able to write it." },
    { "files", KEY_LIST, read_texts, AT(files), NULL,
      "The user's configuration files. No jail may be able to write them." },
    { "probe", KEY_SINGLE, read_text, AT(probe), NULL,
      "`METHOD PATH` of a well-known package, whose answer shows where downloads come from." },
    { "link_after", KEY_SINGLE, read_text, AT(link_after), NULL,
      "Text in that answer. A download's URL is in the first quotes after it." },
    { "set", KEY_SINGLE, read_text, AT(set), NULL,
      "The variable that tells the tool in a jail about a registry that is not its default." },
    { "show", KEY_SINGLE, read_text, AT(shown_file), NULL,
      "Where there is no such variable, the user's file that names the registry." },
    { "fetches", KEY_SINGLE, read_flag, AT(fetches), "`no`",
      "`yes` if a package's name can make the registry contact any host." },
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
