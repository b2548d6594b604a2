/* A credential's `source` and `type`. The keys of each type are in its file, under keys/types/. */
#include "loader.h"

#include "keygate/os/file.h"

/* As a shell would, but with no expansion and no escapes. */
static bool take_word(struct slice *rest, struct buffer *word)
{
    char quote = 0;
    for (; rest->len > 0 && (quote || !ascii_is_one_of(rest->ptr[0], " \t")); *rest = slice_from(*rest, 1)) {
        char c = rest->ptr[0];
        if (quote ? c == quote : ascii_is_one_of(c, "'\""))
            quote = (char)(quote ? 0 : c);
        else
            buffer_add_byte(word, c);
    }
    *rest = slice_trim(*rest);
    return quote == 0;
}

/* A jail must not see or change the program, or a script or file that it is given. What the system has
 * installed is no secret. */
static void name_file_of_command(struct loader *loader, const char *word, bool is_program)
{
    if (!is_program && word[0] == '-' && strchr(word, '='))
        word = strchr(word, '=') + 1;
    struct file_path path = file_path_join(policy_loader(loader)->folder, word);
    struct slice text = slice_of(path.text);
    bool is_systems = slice_starts_with(text, SLICE("/usr/")) || slice_starts_with(text, SLICE("/bin/")) ||
                      slice_starts_with(text, SLICE("/dev/"));
    if (!is_systems && (!is_program || strchr(word, '/')))
        read_texts(loader, text,
                   is_program ? &loader_policy(loader)->named_files
                              : &loader_policy(loader)->source_arguments);
}

static void read_command(struct loader *loader, struct slice line, struct strings *words)
{
    while (line.len > 0) {
        struct buffer word = { 0 };
        bool is_closed = take_word(&line, &word);
        const char *text = buffer_string(&word);
        if (!is_closed)
            LOADER_ERROR(loader, "a quote in the command is not closed");
        else if (strcmp(text, "|") == 0 || strcmp(text, "&&") == 0 || strcmp(text, ">") == 0)
            LOADER_ERROR(
                loader,
                "a command is run with no shell, so '%s' would be an argument; use 'field', or a script",
                text);
        name_file_of_command(loader, text, words->count == 0);
        read_texts(loader, buffer_slice(&word), words);
        buffer_free(&word);
    }
}

void read_source(struct loader *loader, struct slice value, void *field)
{
    struct sourcing *sourcing = field;
    sourcing->folder = arena_string(loader->arena, slice_of(policy_loader(loader)->folder));
    sourcing->from = slice_skip_nocase(&value, SLICE("file:"))      ? FROM_FILE
                     : slice_skip_nocase(&value, SLICE("env:"))     ? FROM_VARIABLE
                     : slice_skip_nocase(&value, SLICE("command:")) ? FROM_COMMAND
                                                                    : FROM_STORE;
    value = slice_trim(value);
    if (sourcing->from == FROM_STORE ? !slice_equal_nocase(value, SLICE("store")) : value.len == 0)
        LOADER_ERROR(loader, "'source' takes store, file:PATH, env:NAME or command:PROGRAM ARGUMENTS");
    else if (sourcing->from == FROM_COMMAND)
        read_command(loader, value, &sourcing->words);
    else if (sourcing->from != FROM_STORE)
        (sourcing->from == FROM_FILE ? read_paths : read_texts)(loader, value, &sourcing->words);
    if (sourcing->from == FROM_FILE && sourcing->words.count > 0)
        ARENA_PUSH(loader->arena, &loader_policy(loader)->source_files, sourcing->words.items[0]);
}

void read_type(struct loader *loader, struct slice value, void *field)
{
    *(enum credential_type *)field =
        (enum credential_type)loader_choose(loader, value, credential_type_names);
}

/* The keys that say how a source is read. */
static const char *const source_options[] = { "refresh", "source_timeout", "field", "expiry_field" };

bool key_is_about_source(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(source_options); i++) {
        if (slice_equal_nocase(name, slice_of(source_options[i])))
            return true;
    }
    if (slice_equal_nocase(name, SLICE("source")) || slice_equal_nocase(name, SLICE("type")))
        return true;
    return kind_keys_find(&credential_type_keys, name) != NULL;
}

static void refuse_source_options(struct loader *loader)
{
    for (size_t i = 0; i < COUNT_OF(source_options); i++) {
        const struct ini_entry *entry = ini_find(loader->section, slice_of(source_options[i]));
        if (entry)
            diagnostics_error(loader->diagnostics, (struct location){ loader->at.file, entry->line },
                              "'%s' needs a 'source'", source_options[i]);
    }
}

static struct digest fingerprint(const struct ini_section *section)
{
    struct digest digest = { { 1 } }; /* all zeros stand for no credential */
    for (size_t i = 0; i < section->entries.count; i++) {
        const struct ini_entry *entry = &section->entries.items[i];
        if (key_is_about_source(entry->key)) {
            digest = hmac(&digest, "key", entry->key);
            digest = hmac(&digest, "value", entry->value);
        }
    }
    return digest;
}

void finish_fetch(struct loader *loader, struct credential *credential)
{
    if (credential->sourcing.from == FROM_STORE)
        refuse_source_options(loader);
    credential_finish_type(loader, credential);
    if (credential->sourcing.refresh < SECOND)
        LOADER_ERROR(loader, "'refresh' is at least 1s");
    credential->fetcher_fingerprint = fingerprint(loader->section);
}
