/* How to learn which registry a package manager uses. conf/registries.ini has the data, and explains each
 * field. */
#pragma once

#include "keygate/ini/diagnostics.h"
#include "keygate/keys/source.h"

struct registry {
    const char *tool, *name;
    struct strings programs, arguments, endings;
    const char *url_after; /* or NULL, as the next four may be */
    const char *probe, *link_after, *set, *shown_file;
    struct strings variables, path_variables, files;
    bool is_optional, is_bare_host, fetches;
};

struct registries {
    const struct registry **items;
    size_t count;
};

/* Those of one tool, such as "npm"; none if it is unknown. All memory comes from `arena`. */
struct registries registries_of(const char *tool, struct arena *arena);
