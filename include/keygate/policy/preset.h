/* Presets, built into the program or in a file. A [service] turns one into a credential and rules. */
#pragma once

#include "keygate/base/error.h"
#include "keygate/ini/diagnostics.h"
#include "keygate/keys/credential.h"

struct preset_file {
    const char *name;
    struct slice text;
};

/* In the order of their names. Ends with a zeroed one. */
extern const struct preset_file preset_files[];

/* Fails with the nearest name that exists. */
MUST_USE const struct preset_file *preset_find(struct slice name, struct error *error);
/* A file that presets may include. NULL if there is none of that name. */
MUST_USE const struct preset_file *preset_find_shared(struct slice name);

struct preset_parameter {
    const char *name, *help;
    struct strings fallback, choices;
    bool is_required;
    /* What a value with a variable must come to. 0 for any number of segments. */
    unsigned segments;
    struct strings refused_endings;
};

struct preset {
    const char *summary;
    struct strings includes;
    bool counts_usage;
    struct {
        const struct preset_parameter **items;
        size_t count;
    } parameters;
};

/* What the file says about itself. All memory comes from `arena`. */
struct preset preset_describe(const struct preset_file *file, struct arena *arena,
                              struct diagnostics *diagnostics);
