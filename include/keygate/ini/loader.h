/*
 * Reads the lines of an INI section into a struct, by a table of its keys. A fault is reported with its line,
 * and reading goes on, so that one run lists them all.
 */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/ini/sections.h"

/* What every reader of a value is given. */
struct loader {
    struct arena *arena; /* for all that is read; it notes a failed allocation, so readers need not */
    struct diagnostics *diagnostics;
    struct location at;                /* the line being read */
    const struct ini_section *section; /* the one being compiled */
    /* If set, is asked before each line is read. It reports a line that it refuses. */
    bool (*admits)(struct loader *loader, const struct ini_section *section, const char *key,
                   struct slice value);
};

/* Reports an error at the line being read. */
#define LOADER_ERROR(loader, ...) diagnostics_error((loader)->diagnostics, (loader)->at, __VA_ARGS__)

/* Reads one value, or one item of a list, into `field`. */
typedef void value_reader(struct loader *loader, struct slice value, void *field);

/* A row in a table of keys. A table ends with a zeroed row. */
struct key {
    const char *name;
    enum {
        KEY_SINGLE,
        KEY_REQUIRED_SINGLE,
        KEY_LINES, /* may be repeated, and each line is one value */
        KEY_LIST,
        KEY_REQUIRED_LIST,
        KEY_OPTIONAL_LIST, /* may be written empty, or very long: its reader must not keep an item's text */
    } form;
    value_reader *read;
    size_t offset; /* of `field` in the struct that the table fills */
    /* What holds if the key is left out, in words for the reference; NULL if there is nothing to say. */
    const char *fallback;
    /* The key's entry in docs/policy.md and keygate.ini(5), with backticks around code. Never NULL. */
    const char *description;
};

/* Whether a section is in error without this key. */
static inline bool key_is_required(const struct key *key)
{
    return key->form == KEY_REQUIRED_SINGLE || key->form == KEY_REQUIRED_LIST;
}

/* The row of that name, in any case; or NULL. */
const struct key *keys_find(const struct key *keys, struct slice name);

/* The keys that a section gets from a table of kinds: a rule's conditions, or a credential's types. */
struct kind_keys {
    /* The keys of the kind with that index, from 0 on. NULL past the last kind. */
    const struct key *(*table)(size_t index);
    /* Reads a line whose key is in one of those tables. `object` is the section's. */
    void (*read)(struct loader *loader, const struct ini_entry *entry, void *object);
};

/* The first row of that name among the keys of all the kinds; or NULL. */
const struct key *kind_keys_find(const struct kind_keys *kinds, struct slice name);

/* Reads all of a section's lines into `object`, and reports unknown and missing keys. `kinds` may be NULL. */
void loader_read_keys(struct loader *loader, const struct key *keys, const struct kind_keys *kinds,
                      const struct ini_section *section, void *object);
/* Reads one of the section's lines, whose row is `key`, into `object`. */
void loader_read_entry(struct loader *loader, const struct key *key, const struct ini_section *section,
                       const struct ini_entry *entry, void *object);

/* Moves the text into the loader's arena, and frees the buffer. */
struct slice loader_keep(struct loader *loader, struct buffer *text);
/* Formats text into the loader's arena. */
PRINTF_LIKE(2, 3) struct slice loader_printf(struct loader *loader, const char *format, ...);
/* The index of `value` among `words`, which end with NULL. Otherwise reports it, and returns 0. */
size_t loader_choose(struct loader *loader, struct slice value, const char *const words[]);

/* Readers of common values, each with the type of its `field`. */
value_reader read_flag;     /* bool, from yes or no */
value_reader read_text;     /* const char * */
value_reader read_texts;    /* struct strings */
value_reader read_count;    /* unsigned, from 1 to a million */
value_reader read_duration; /* millis */
value_reader read_time;     /* millis */
value_reader read_rate;     /* struct rate */
value_reader read_host;     /* struct host_patterns */
value_reader read_pointer;  /* const char *, a JSON pointer */
