/* A policy file as sections and entries, each with its line. This layer knows no key. */
#pragma once

#include "keygate/ini/diagnostics.h"

struct ini_entry {
    struct slice key, value; /* the value keeps its quotes */
    unsigned line;
};

struct ini_section {
    struct slice kind, name;
    struct location location;
    struct {
        struct ini_entry *items;
        size_t count;
    } entries;
    struct service *service; /* for a rule that a preset has made */
};

struct ini_sections {
    struct ini_section *items;
    size_t count;
};

/* Appends the sections of one file, whose text may be UTF-8 or UTF-16. All memory comes from `arena`. */
void ini_read(const char *path, struct slice bytes, struct arena *arena, struct ini_sections *sections,
              struct diagnostics *diagnostics);

bool ini_is_kind(const struct ini_section *section, const char *kind);
/* The first entry with this key, or NULL. */
const struct ini_entry *ini_find(const struct ini_section *section, struct slice key);

/* A single value, without the quotes around it. */
struct slice ini_unquote(struct slice value);
/* Takes the next item of a comma-separated list, skipping empty ones. Quotes protect commas, and are dropped.
 */
MUST_USE bool ini_take_item(struct slice *list, struct arena *arena, struct slice *item);
