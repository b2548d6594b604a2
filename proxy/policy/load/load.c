/* From files to a policy: read all sections, then compile them kind by kind, so that order does not matter.
 */
#include "loader.h"

#include "keygate/base/encoding.h"
#include "keygate/base/name.h"
#include "keygate/base/shortage.h"
#include "keygate/os/file.h"

#include <glob.h>
#include <stdlib.h>

enum { FILE_MAX = 64 * 1024 * 1024 };

static const struct section_kind service_section = {
    .name = "service",
    .heading = "[service NAME]",
    .description =
        "Brings in a preset's credential and rules, under this name. `preset` says which one, and is "
        "the name by default. `keygate presets` lists them. `preset = file:PATH` reads one of your own, "
        "which can say all that the main policy can about a credential and its rules.\n\n"
        "The other keys are the preset's parameters, whose values may not hold white space or quotes. "
        "`env`, `prefix`, `add`, `foreign`, `rate`, `budget`, `per_owner`, and `source` and `type` with the keys "
        "that go with them, replace those of the preset's credential.",
};

/* Each kind refers only to those before it. */
const struct section_kind *const policy_sections[] = {
    &proxy_section,   &hosts_section,      &price_section, &secret_section,
    &service_section, &credential_section, &rule_section,  &profile_section,
    &issuer_section,  &identity_section,   &test_section,  NULL,
};

static struct table *names_of(struct policy *policy, const struct section_kind *kind)
{
    return kind == &service_section      ? &policy->named_services
           : kind == &price_section      ? &policy->named_prices
           : kind == &secret_section     ? &policy->named_secrets
           : kind == &issuer_section     ? &policy->named_issuers
           : kind == &identity_section   ? &policy->named_identities
           : kind == &test_section       ? &policy->named_tests
           : kind == &credential_section ? &policy->named_credentials
           : kind == &rule_section       ? &policy->named_rules
           : kind == &profile_section    ? &policy->named_profiles
                                         : NULL;
}

/* `earlier` is the previous section of this kind, if any. */
static bool check_header(struct loader *loader, const struct section_kind *kind,
                         const struct ini_section *section, const struct ini_section *earlier)
{
    const struct table *names = names_of(loader_policy(loader), kind);
    const struct table_entry *twin = names ? table_find(names, section->name) : NULL;
    const struct location *first = twin                ? &CONTAINER_OF(twin, struct named, entry)->location
                                   : earlier && !names ? &earlier->location
                                                       : NULL;
    if (!names && section->name.len > 0)
        LOADER_ERROR(loader, "[%s] takes no name", kind->name);
    else if (names && !name_is_valid(section->name))
        LOADER_ERROR(loader, "[%s NAME] needs a name of " NAME_RULES, kind->name);
    else if (first && !section->service)
        LOADER_ERROR(loader, "[%s%s%.*s] is repeated; the first is at %s:%u", kind->name, names ? " " : "",
                     SLICE_ARG(section->name), first->file, first->line);
    else
        return true;
    return false;
}

static void compile_section(struct loader *loader, const struct section_kind *kind,
                            const struct ini_section *section)
{
    if (kind->read_entry) {
        for (size_t i = 0; i < section->entries.count; i++) {
            loader->at.line = section->entries.items[i].line;
            kind->read_entry(loader, &section->entries.items[i]);
        }
        return;
    }
    const char *name = arena_string(loader->arena, section->name);
    struct named *named = arena_alloc(loader->arena, sizeof *named);
    loader->section = section;
    void *object = kind == &service_section ? expand_service(loader, section, &policy_loader(loader)->made)
                                            : kind->begin(loader, name);
    if (!named || !object)
        return;
    *named = (struct named){ .location = section->location, .object = object };
    if (names_of(loader_policy(loader), kind) && !section->service)
        table_add(names_of(loader_policy(loader), kind), &named->entry, slice_of(name));
    if (kind->keys)
        loader_read_keys(loader, kind->keys, kind->kind_keys, section, object);
    if (kind->end && !loader->arena->failed)
        kind->end(loader, object);
}

/* Sections from `included_from` on came from included files. */
static void compile_kind(struct loader *loader, const struct section_kind *kind,
                         const struct ini_sections *sections, size_t included_from)
{
    const struct ini_section *earlier = NULL;
    for (size_t i = 0; i < (kind->includable ? sections->count : included_from); i++) {
        const struct ini_section *section = &sections->items[i];
        if (!ini_is_kind(section, kind->name))
            continue;
        loader->at = section->location;
        if (check_header(loader, kind, section, earlier))
            compile_section(loader, kind, section);
        earlier = section;
    }
}

static void check_kind(struct loader *loader, const struct ini_section *section, bool included)
{
    struct suggestion suggestion = { .typed = section->kind };
    loader->at = section->location;
    for (size_t k = 0; policy_sections[k]; k++) {
        suggestion_offer(&suggestion, policy_sections[k]->name);
        if (!ini_is_kind(section, policy_sections[k]->name))
            continue;
        if (included && !policy_sections[k]->includable)
            LOADER_ERROR(
                loader, "[%s] belongs in the main file; an included one holds only rules, profiles and tests",
                policy_sections[k]->name);
        return;
    }
    LOADER_ERROR(loader, "unknown section [%.*s]; the nearest is '%s'", SLICE_ARG(section->kind),
                 suggestion.nearest);
}

static bool read_file(struct loader *loader, const char *path, struct buffer *text, struct error *error)
{
    struct policy_loader *state = policy_loader(loader);
    for (size_t i = 0; i < state->edited_count; i++) {
        if (strcmp(state->edited[i].path, path) == 0) {
            buffer_add(text, buffer_slice(&state->edited[i].text));
            return !text->failed || FAIL(error, "%s is too large", path);
        }
    }
    return file_read(path, text, error);
}

void loader_note_file(struct loader *loader, const char *path, struct slice text)
{
    struct policy *policy = loader_policy(loader);
    read_texts(loader, slice_of(path), &policy->files);
    policy->text_digest = hmac(&policy->text_digest, "file", text);
}

static void include_file(struct loader *loader, const char *path, struct ini_sections *sections)
{
    struct buffer text = { .cap = FILE_MAX };
    struct error error;
    if (read_file(loader, path, &text, &error))
        ini_read(path, buffer_slice(&text), loader->arena, sections, loader->diagnostics);
    else
        diagnostics_error(loader->diagnostics, loader->at, "%s", error.text);
    loader_note_file(loader, path, buffer_slice(&text));
    buffer_free(&text);
}

/* A folder that cannot be read may hold deny rules, so it is an error and not an empty match. */
static void include_pattern(struct loader *loader, const char *pattern, struct ini_sections *sections)
{
    struct policy_loader *state = policy_loader(loader);
    struct policy *policy = loader_policy(loader);
    if (!strpbrk(pattern, "*?[")) {
        include_file(loader, file_path_join(state->folder, pattern).text, sections);
        return;
    }
    struct slice fixed = slice_head(slice_of(pattern), strcspn(pattern, "*?["));
    struct file_path stem =
        file_path_join(state->folder, loader_printf(loader, "%.*sx", SLICE_ARG(fixed)).ptr);
    read_texts(loader, slice_of(file_path_folder(stem.text).text), &policy->include_folders);

    struct buffer folder = { 0 };
    file_path_quote_glob(state->folder, &folder);
    glob_t found;
    struct file_path whole = file_path_join(buffer_string(&folder), pattern);
    int result = glob(whole.text, GLOB_ERR, NULL, &found);
    read_texts(loader, slice_of(whole.text), &policy->include_patterns);
    policy->pattern_matches += result == 0 ? found.gl_pathc : 0;
    if (result == GLOB_NOMATCH && !folder.failed)
        diagnostics_warn(loader->diagnostics, loader->at, "no file matches '%s'", pattern);
    else if (result != 0 || folder.failed)
        diagnostics_error(loader->diagnostics, loader->at, "cannot read the folder of '%s'", pattern);
    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++)
        include_file(loader, found.gl_pathv[i], sections);
    globfree(&found);
    buffer_free(&folder);
}

static void read_included_files(struct loader *loader, struct include *include, struct ini_sections *sections)
{
    const struct strings *files = &loader_policy(loader)->files;
    size_t known = files->count;
    loader->at = include->location;
    include_pattern(loader, include->pattern, sections);
    for (; known < files->count; known++)
        ARENA_PUSH(loader->arena, &include->files, files->items[known]);
}

static bool is_template(const struct ini_section *section)
{
    static const char *const kinds[] = { "preset", "parameter", "credential", "rule", "shared", "list" };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (ini_is_kind(section, kinds[i]))
            return true;
    }
    return false;
}

/* In a preset's file, only the examples are policy. Their services are made from the rest. */
static struct ini_sections set_templates_aside(struct loader *loader, struct ini_sections sections)
{
    if (sections.count == 0 || !ini_is_kind(&sections.items[0], preset_section.name))
        return sections;
    struct ini_sections examples = { 0 };
    for (size_t i = 0; i < sections.count; i++) {
        struct ini_sections *kept =
            is_template(&sections.items[i]) ? &policy_loader(loader)->own_preset : &examples;
        ARENA_PUSH(loader->arena, kept, sections.items[i]);
    }
    return examples;
}

static bool is_a_nodes_own(const struct ini_section *section, struct slice key)
{
    static const char *const starts[] = { "listen", "admin_",     "audit",      "workers",
                                          "store",  "master_key", "max_memory", "confine" };
    for (size_t i = 0; ini_is_kind(section, proxy_section.name) && i < COUNT_OF(starts); i++) {
        if (slice_skip_nocase(&key, slice_of(starts[i])))
            return true;
    }
    return false;
}

static struct digest digest_of(const struct ini_sections *sections)
{
    struct digest digest = { { 0 } };
    for (size_t i = 0; i < sections->count; i++) {
        const struct ini_section *section = &sections->items[i];
        digest = hmac(&digest, "kind", section->kind);
        digest = hmac(&digest, "name", section->name);
        for (size_t j = 0; j < section->entries.count; j++) {
            if (is_a_nodes_own(section, section->entries.items[j].key))
                continue;
            digest = hmac(&digest, "key", section->entries.items[j].key);
            digest = hmac(&digest, "value", section->entries.items[j].value);
        }
    }
    return digest;
}

/* A mistyped kind of section would otherwise drop a guard in silence. */
static void check_preset_kinds(struct loader *loader, const char *path, const struct ini_sections *sections)
{
    if (sections->count == 0 || !ini_is_kind(&sections->items[0], preset_section.name)) {
        LOADER_ERROR(
            loader,
            "%s is no preset, since it does not start with [preset]; `keygate import openapi` makes one",
            path);
        return;
    }
    for (size_t i = 0; i < sections->count; i++) {
        const struct ini_section *section = &sections->items[i];
        if (!is_template(section) && !ini_is_kind(section, service_section.name) &&
            !ini_is_kind(section, profile_section.name) && !ini_is_kind(section, test_section.name))
            diagnostics_error(loader->diagnostics, section->location, "a preset has no section [%.*s]",
                              SLICE_ARG(section->kind));
    }
}

const struct preset_file *loader_read_preset_file(struct loader *loader, struct slice name,
                                                  struct ini_sections *sections)
{
    struct policy_loader *state = policy_loader(loader);
    struct preset_file *file = arena_alloc(loader->arena, sizeof *file);
    if (!file)
        return NULL;
    size_t errors = loader->diagnostics->errors;
    struct buffer text = { .cap = FILE_MAX };
    struct error error;
    read_path(loader, slice_trim(name), &file->name);
    if (read_file(loader, file->name, &text, &error))
        ini_read(file->name, buffer_slice(&text), loader->arena, sections, loader->diagnostics);
    else
        LOADER_ERROR(loader, "%s", error.text);
    if (loader->diagnostics->errors == errors)
        check_preset_kinds(loader, file->name, sections);
    loader_note_file(loader, file->name, buffer_slice(&text));
    file->text = (struct slice){ arena_string(loader->arena, buffer_slice(&text)), text.len };
    buffer_free(&text);
    struct digest digest = digest_of(sections);
    state->digest = hmac(&state->digest, "preset", digest_slice(&digest));
    return loader->diagnostics->errors == errors && !loader->arena->failed ? file : NULL;
}

bool policy_has_preset_file(const struct policy *policy, const char *path)
{
    for (size_t i = 0; i < policy->services.count; i++) {
        const struct service *service = policy->services.items[i];
        if (service->has_preset_file && strcmp(service->preset->name, path) == 0)
            return true;
    }
    return false;
}

static void compile(struct loader *loader, const char *path, struct slice text)
{
    struct policy_loader *state = policy_loader(loader);
    struct ini_sections sections = { 0 };
    loader_note_file(loader, path, text);
    ini_read(path, text, loader->arena, &sections, loader->diagnostics);
    sections = set_templates_aside(loader, sections);
    size_t own = sections.count;

    /* A file with no [proxy] still gets its defaults. */
    struct settings *settings = proxy_section.begin(loader, "");
    compile_kind(loader, &proxy_section, &sections, own);
    settings_complete(loader, settings);

    for (size_t i = 0; i < state->includes.count; i++)
        read_included_files(loader, &state->includes.items[i], &sections);
    loader->at = (struct location){ path, 0 };
    if (state->extra)
        include_file(loader, state->extra, &sections);
    state->digest = digest_of(&sections);
    for (size_t i = 0; i < sections.count; i++)
        check_kind(loader, &sections.items[i], i >= own);
    add_built_in_secrets(loader);
    for (size_t k = 1; policy_sections[k]; k++) {
        if (policy_sections[k] == &profile_section) {
            check_includes(loader);
            compile_enforced_rules(loader);
        }
        compile_kind(loader, policy_sections[k], &state->made, state->made.count);
        compile_kind(loader, policy_sections[k], &sections, own);
    }
    arena_free(&state->scratch);
    hex_encode(slice_head(digest_slice(&state->digest), POLICY_DIGEST_LEN / 2), state->policy->digest);
    credential_index_build(&state->policy->credential_index, state->policy->credentials, loader->arena);
    shapes_seal(&state->policy->shapes, loader->arena);
    check_mentions(loader);
    check_tunnels_against_credentials(loader);

    if (loader_policy(loader)->profiles.count == 0 && loader->diagnostics->errors == 0)
        diagnostics_warn(loader->diagnostics, (struct location){ path, 0 },
                         "there is no [profile], so no sandbox can be created");
}

/* `state` has the diagnostics, and any edited or extra file. */
static struct policy *build(struct policy_loader state, const char *path, struct slice text)
{
    struct diagnostics *diagnostics = state.loader.diagnostics;
    struct policy *policy = calloc(1, sizeof *policy);
    struct file_path folder = file_path_folder(path);
    bool is_whole = false;
    if (policy) {
        policy->pins.has_trusted_keys = true;
        policy->named_credentials.has_trusted_keys = true;
        policy->named_rules.has_trusted_keys = true;
        policy->named_profiles.has_trusted_keys = true;
        state.policy = policy;
        state.loader.arena = &policy->arena;
        state.loader.admits = loader_admits_variables;
        state.folder = folder.text;
        is_whole = HAD_MEMORY_FOR(compile(&state.loader, path, text));
    } else {
        shortage_note(); /* or a command would go on as it does with an invalid policy */
    }
    if (!is_whole)
        diagnostics_error(diagnostics, (struct location){ path, 0 }, "out of memory");
    else if (policy->arena.failed)
        diagnostics_error(diagnostics, (struct location){ path, 0 }, "a value comes to more than %d MiB",
                          BUFFER_DEFAULT_CAP >> 20);
    if (diagnostics->errors == 0)
        return policy;
    policy_free(policy);
    return NULL;
}

struct policy *policy_compile(const char *path, struct slice text, struct diagnostics *diagnostics)
{
    return build((struct policy_loader){ .loader.diagnostics = diagnostics }, path, text);
}

bool policy_file_holds_only_tests(const char *path)
{
    struct buffer text = { .cap = FILE_MAX };
    struct diagnostics ignored = { 0 };
    struct ini_sections sections = { 0 };
    struct error error;
    bool only_tests = file_read(path, &text, &error);
    ini_read(path, buffer_slice(&text), &ignored.arena, &sections, &ignored);
    for (size_t i = 0; i < sections.count; i++)
        only_tests &= ini_is_kind(&sections.items[i], test_section.name);
    diagnostics_free(&ignored);
    buffer_free(&text);
    return only_tests;
}

static struct policy *load(struct policy_loader state, const char *path)
{
    struct buffer text = { .cap = FILE_MAX };
    struct policy *policy = NULL;
    struct error error;
    if (read_file(&state.loader, path, &text, &error))
        policy = build(state, path, buffer_slice(&text));
    else
        diagnostics_error(state.loader.diagnostics, (struct location){ path, 0 }, "%s", error.text);
    buffer_free(&text);
    return policy;
}

struct policy *policy_load(const char *path, struct diagnostics *diagnostics)
{
    return load((struct policy_loader){ .loader.diagnostics = diagnostics }, path);
}

struct policy *policy_load_with(const char *path, const char *extra, struct diagnostics *diagnostics)
{
    return load((struct policy_loader){ .loader.diagnostics = diagnostics, .extra = extra }, path);
}

struct policy *policy_load_edited(const char *path, const struct file_text *edited, size_t count,
                                  struct diagnostics *diagnostics)
{
    return load(
        (struct policy_loader){ .loader.diagnostics = diagnostics, .edited = edited, .edited_count = count },
        path);
}

bool policy_is_edited(const struct policy *policy)
{
    struct digest digest = { { 0 } };
    struct buffer text = { .cap = FILE_MAX };
    struct error ignored;
    size_t matches = 0;
    for (size_t i = 0; i < policy->files.count; i++) {
        /* A pipe could block, and has no later version. */
        if (file_exists(policy->files.items[i]) && !file_is_regular(policy->files.items[i])) {
            buffer_free(&text);
            return false;
        }
        buffer_truncate(&text, 0);
        bool is_read = file_read(policy->files.items[i], &text, &ignored);
        digest = hmac(&digest, is_read ? "file" : "gone", buffer_slice(&text));
    }
    buffer_free(&text);
    for (size_t i = 0; i < policy->include_patterns.count; i++) {
        glob_t found;
        if (glob(policy->include_patterns.items[i], GLOB_NOSORT, NULL, &found) == 0)
            matches += found.gl_pathc;
        globfree(&found);
    }
    return matches != policy->pattern_matches ||
           !slice_equal(digest_slice(&digest), digest_slice(&policy->text_digest));
}
