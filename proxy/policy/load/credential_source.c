/* A credential's `source` and `type`, with the keys that go with each. */
#include "loader.h"

#include "keygate/base/encoding.h"
#include "keygate/http/packed_request.h"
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

void read_provider_url(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = value;
    bool tls;
    if (!scheme_take(&rest, &tls) || !tls || !packed_request_can_address(value))
        LOADER_ERROR(loader, "'%.*s' is not an https:// URL; a secret travels only over TLS",
                     SLICE_ARG(value));
    read_text(loader, value, field);
}

void read_grant(struct loader *loader, struct slice value, void *field)
{
    size_t chosen =
        loader_choose(loader, value, (const char *const[]){ "refresh_token", "client_credentials", NULL });
    ((struct minting *)field)->grant = chosen == 0 ? GRANT_REFRESH_TOKEN : GRANT_CLIENT_CREDENTIALS;
}

void read_client_auth(struct loader *loader, struct slice value, void *field)
{
    *(bool *)field = loader_choose(loader, value, (const char *const[]){ "basic", "body", NULL }) == 1;
}

void read_token_parameter(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = value, name;
    if (!slice_take_until(&rest, '=', &name) || name.len == 0 || !slice_all(name, percent_is_unreserved))
        LOADER_ERROR(loader, "'%.*s' is not NAME=VALUE", SLICE_ARG(value));
    read_texts(loader, value, field);
}

void read_identifier(struct loader *loader, struct slice value, void *field)
{
    if (!name_is_valid(value))
        LOADER_ERROR(loader, "'%.*s' is not an id, such as 12345", SLICE_ARG(value));
    read_text(loader, value, field);
}

/* An installation has one owner, so GitHub takes the name alone. */
void read_repository(struct loader *loader, struct slice value, void *field)
{
    struct minting *minting = field;
    struct slice name = value, owner = { 0 };
    if ((slice_take_until(&name, '/', &owner) && owner.len == 0) || name.len == 0 ||
        !(slice_all(name, percent_is_unreserved) || slice_equal(name, SLICE("*"))))
        LOADER_ERROR(
            loader,
            "'%.*s' is not NAME, OWNER/NAME or OWNER/*; GitHub narrows a token to no other pattern, so list 'repositories'",
            SLICE_ARG(value));
    if (owner.len > 0 && minting->owner && !slice_equal_nocase(owner, slice_of(minting->owner)))
        LOADER_ERROR(loader,
                     "an installation has one owner, so its repositories cannot be both %s's and %.*s's",
                     minting->owner, SLICE_ARG(owner));
    if (owner.len > 0)
        read_text(loader, owner, &minting->owner);
    read_texts(loader, name, &minting->repositories);
}

void read_permission(struct loader *loader, struct slice value, void *field)
{
    static const char *const levels[] = { "read", "write", "admin", NULL };
    struct slice level = value, name = slice_trim(slice_next(&level, ':'));
    if (!slice_has(value, ':') || !name_is_valid(name))
        LOADER_ERROR(loader, "'%.*s' is not a permission, such as contents:write", SLICE_ARG(value));
    else
        read_texts(loader,
                   loader_printf(loader, "%.*s:%s", SLICE_ARG(name),
                                 levels[loader_choose(loader, slice_trim(level), levels)]),
                   field);
}

#define FOR(type) (1U << TYPE_##type)

/* Which types take each key, and which of those need it. With no types, it goes with a source. */
static const struct fetcher_key {
    const char *name;
    unsigned types, needed_by;
} credential_source_keys[] = {
    { "source", ~0U, 0 },
    { "type", ~0U, 0 },
    { "refresh", 0, 0 },
    { "source_timeout", 0, 0 },
    { "field", 0, 0 },
    { "expiry_field", 0, 0 },
    { "token_url", FOR(OAUTH2) | FOR(GOOGLE), FOR(OAUTH2) },
    { "scopes", FOR(OAUTH2) | FOR(GOOGLE), FOR(GOOGLE) },
    { "lifetime", FOR(OAUTH2), 0 },
    { "client_id", FOR(OAUTH2), FOR(OAUTH2) },
    { "auth_url", FOR(OAUTH2), 0 },
    { "device_url", FOR(OAUTH2), 0 },
    { "revoke_url", FOR(OAUTH2) | FOR(GOOGLE), 0 },
    { "grant", FOR(OAUTH2), 0 },
    { "client_auth", FOR(OAUTH2), 0 },
    { "token_param", FOR(OAUTH2), 0 },
    { "app_id", FOR(GITHUB_APP), FOR(GITHUB_APP) },
    { "installation_id", FOR(GITHUB_APP), FOR(GITHUB_APP) },
    { "api_url", FOR(GITHUB_APP), 0 },
    { "repositories", FOR(GITHUB_APP), 0 },
    { "permissions", FOR(GITHUB_APP), 0 },
    { "subject", FOR(GOOGLE), 0 },
};

bool key_is_about_source(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(credential_source_keys); i++) {
        if (slice_equal_nocase(name, slice_of(credential_source_keys[i].name)))
            return true;
    }
    return false;
}

static void check_keys(struct loader *loader, const struct credential *credential)
{
    const char *type = credential_type_names[credential->type];
    for (const struct fetcher_key *key = credential_source_keys;
         key < credential_source_keys + COUNT_OF(credential_source_keys); key++) {
        const struct ini_entry *entry = ini_find(loader->section, slice_of(key->name));
        struct location at = { loader->at.file, entry ? entry->line : loader->at.line };
        if (entry && key->types == 0 && credential->sourcing.from == FROM_STORE)
            diagnostics_error(loader->diagnostics, at, "'%s' needs a 'source'", key->name);
        else if (entry && key->types != 0 && !(key->types & 1U << credential->type))
            diagnostics_error(loader->diagnostics, at, "'%s' does not go with 'type = %s'", key->name, type);
        else if (!entry && (key->needed_by & 1U << credential->type))
            LOADER_ERROR(loader, "credential '%s' has 'type = %s', which needs '%s'", credential->name, type,
                         key->name);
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

static void finish_aws(struct loader *loader, struct credential *credential)
{
    static const char *const presigned[] = { "query:X-Amz-Credential", "query:AWSAccessKeyId",
                                             "query:X-Amz-Security-Token" };
    if (credential->places.count > 0 || credential->adds || credential->git_hosts.count > 0)
        LOADER_ERROR(loader, "'type = aws' signs a request again, so it takes no 'in', 'add' or 'git_host'");
    if (credential->variables.count == 0)
        read_texts(loader, SLICE("AWS_ACCESS_KEY_ID"), &credential->variables);
    for (size_t i = 0; i < COUNT_OF(presigned); i++)
        read_place(loader, slice_of(presigned[i]), &credential->foreign_places);
}

void finish_fetch(struct loader *loader, struct credential *credential)
{
    struct minting *minting = &credential->minting;
    check_keys(loader, credential);
    credential->fetcher_fingerprint = fingerprint(loader->section);
    if (credential->sourcing.refresh < SECOND)
        LOADER_ERROR(loader, "'refresh' is at least 1s");
    if (minting->grant == GRANT_UNSTATED && (minting->auth_url || minting->device_url))
        minting->grant = GRANT_REFRESH_TOKEN;
    if (credential->type == TYPE_GOOGLE && !minting->token_url)
        minting->token_url = "https://oauth2.googleapis.com/token";
    for (size_t i = 0; i < minting->repositories.count; i++) {
        if (strcmp(minting->repositories.items[i], "*") == 0)
            minting->repositories.count = 0;
    }
    if (credential->type == TYPE_AWS)
        finish_aws(loader, credential);
    if (credential->type == TYPE_GITHUB_APP && minting->installation_id) {
        struct slice api = slice_of(minting->api_url ? minting->api_url : "https://api.github.com");
        api.len -= slice_ends_with(api, SLICE("/"));
        minting->token_url = loader_printf(loader, "%.*s/app/installations/%s/access_tokens", SLICE_ARG(api),
                                           minting->installation_id)
                                 .ptr;
        minting->revoke_url = loader_printf(loader, "%.*s/installation/token", SLICE_ARG(api)).ptr;
    }
}
