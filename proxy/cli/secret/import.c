#include "cli/ask.h"
#include "cli/policy/offline.h"
#include "cli/policy/user_tool.h"
#include "cli/print.h"
#include "dotenv.h"
#include "secret.h"

#include "keygate/base/charset.h"
#include "keygate/base/encoding.h"
#include "keygate/keys/mint.h"

#include <stdlib.h>

struct search {
    const char *file;   /* NULL to look in the environment and the tools' own places */
    struct buffer text; /* the file's */
    struct user_tool tool;
    struct buffer key;
    const char *found_in; /* a variable's name, or a tool's */
};

/* The last assignment counts, as in a shell. */
static bool find_assignment(struct slice text, const char *name, struct slice *value, struct error *error)
{
    *value = SLICE("");
    while (text.len > 0) {
        struct assignment line;
        if (!dotenv_take(&text, &line) || !slice_equal(line.name, slice_of(name)))
            continue;
        if (line.is_unclosed)
            return FAIL(error, "the value of %s has a quote that is not closed", name);
        *value = line.value;
    }
    return true;
}

static bool find_variable(const struct search *search, const char *name, struct slice *value,
                          struct error *error)
{
    if (!search->file)
        *value = dotenv_trim(slice_of(getenv(name)));
    else if (!find_assignment(buffer_slice(&search->text), name, value, error))
        return false;
    if (search->file && slice_has(*value, '$'))
        return FAIL(
            error, "the value of %s has a $, and variables are not expanded; use `keygate secret add`", name);
    return (utf8_is_valid(*value) && !dotenv_has_invisible(*value)) ||
           FAIL(error, "the value of %s has an invisible character, or is not UTF-8", name);
}

static bool read_text(const char *path, struct buffer *text, struct error *error)
{
    struct buffer bytes = { .sensitive = true };
    bool ok = file_read(path, &bytes, error);
    size_t start = text->len;
    if (ok && !text_file_decode(buffer_slice(&bytes), text, error))
        ok = FAIL(error, "%s:%u: %s", path, text_file_fault_line(slice_from(buffer_slice(text), start)),
                  error->text);
    buffer_free(&bytes);
    return ok;
}

static void take_aws_key(struct search *search, const struct slice parts[3], const char *found_in)
{
    if (parts[0].len == 0 || parts[1].len == 0)
        return;
    buffer_printf(&search->key, "%.*s:%.*s%s%.*s", SLICE_ARG(parts[0]), SLICE_ARG(parts[1]),
                  parts[2].len ? ":" : "", SLICE_ARG(parts[2]));
    search->found_in = found_in;
}

static bool find_in_aws_file(struct search *search, struct error *error)
{
    static const char *const names[] = { "aws_access_key_id", "aws_secret_access_key", "aws_session_token" };
    const char *given = getenv("AWS_SHARED_CREDENTIALS_FILE"), *profile = getenv("AWS_PROFILE");
    struct file_path path =
        layout_locate(&search->tool.jail.layout, ".", given ? given : "~/.aws/credentials");
    if (!file_exists(path.text))
        return true;
    struct buffer text = { .sensitive = true }, heading = { 0 };
    buffer_add_byte(&text, '\n');
    buffer_printf(&heading, "\n[%s]", profile ? profile : "default");
    bool ok = user_tool_check_path(&search->tool, path.text, error) && read_text(path.text, &text, error);
    struct slice section = buffer_slice(&text), parts[COUNT_OF(names)];
    section = slice_from(section, slice_find(section, buffer_slice(&heading)) + heading.len);
    section = slice_head(section, slice_find(section, SLICE("\n[")));
    for (size_t i = 0; ok && i < COUNT_OF(names); i++)
        ok = find_assignment(section, names[i], &parts[i], error);
    if (ok)
        take_aws_key(search, parts, "the AWS CLI's credentials");
    buffer_free(&text);
    buffer_free(&heading);
    return ok;
}

static bool find_aws_key(struct search *search, struct error *error)
{
    static const char *const names[] = { "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN" };
    struct slice parts[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!find_variable(search, names[i], &parts[i], error))
            return false;
    }
    take_aws_key(search, parts, names[0]);
    return search->found_in || search->file || find_in_aws_file(search, error);
}

/* gh keeps a token for each host, in its own file or in the desktop's keyring. */
static void ask_gh(struct search *search, const char *host)
{
    static const char *const passed[] = { "GH_CONFIG_DIR", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR",
                                          "DBUS_SESSION_BUS_ADDRESS" };
    const char *arguments[] = { "auth", "token", "--hostname", host };
    struct buffer output = { .sensitive = true };
    struct file_path gh;
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        user_tool_pass(&search->tool, passed[i]);
    variables_set(&search->tool.variables, SLICE("GH_NO_UPDATE_NOTIFIER"), SLICE("1"));
    if (user_tool_find(&search->tool, "gh", &gh) &&
        user_tool_ask(&search->tool, gh.text, (struct strings){ arguments, COUNT_OF(arguments) }, false,
                      &output)) {
        buffer_add(&search->key, dotenv_trim(buffer_slice(&output)));
        search->found_in = search->key.len > 0 ? "gh's login" : NULL;
    }
    buffer_free(&output);
}

static bool find_key(struct search *search, const struct credential *credential, struct error *error)
{
    buffer_truncate(&search->key, 0);
    search->found_in = NULL;
    if (credential->type == TYPE_AWS)
        return find_aws_key(search, error);
    for (size_t i = 0; i < credential->variables.count && !search->found_in; i++) {
        struct slice value;
        if (!find_variable(search, credential->variables.items[i], &value, error))
            return false;
        buffer_add(&search->key, value);
        search->found_in = value.len > 0 ? credential->variables.items[i] : NULL;
    }
    if (!search->found_in && !search->file && credential->git_hosts.count > 0)
        ask_gh(search, credential->git_hosts.items[0]);
    return true;
}

/* For a type that mints, a variable holds a token, and not what keygate stores. */
static bool can_import(const struct credential *credential, bool has_owner)
{
    return credential->sourcing.from == FROM_STORE && credential->is_per_owner == has_owner &&
           !credential_mints(credential) && !credential_is_certificate(credential);
}

/* Fills `keys` for the server, and `places` with where each was found. */
static bool find_keys(const struct invocation *invocation, const struct policy *policy, json_t *keys,
                      json_t *places, struct error *error)
{
    struct search search = { .file = invocation->arguments[0],
                             .text.sensitive = true,
                             .key.sensitive = true };
    struct buffer wanted = { 0 };
    user_tool_begin(&search.tool, policy);
    bool ok = !search.file || read_text(search.file, &search.text, error);
    for (size_t i = 0; ok && i < policy->credentials.count; i++) {
        const struct credential *credential = policy->credentials.items[i];
        if (!can_import(credential, option_value(invocation, "owner")))
            continue;
        ok = find_key(&search, credential, error);
        buffer_printf(&wanted, "%s%s", wanted.len ? ", " : "", credential->variables.items[0]);
        if (!ok || !search.found_in)
            continue;
        json_array_append_new(keys, json_pack("{ss so}", "name", credential->name, "value",
                                              view_text(buffer_slice(&search.key))));
        json_object_set_new(places, credential->name, json_string(search.found_in));
    }
    ok =
        ok && (json_array_size(keys) > 0 || FAIL(error, "%s has none of the policy's keys; it looked for: %s",
                                                 search.file ? search.file : "the environment",
                                                 wanted.len ? buffer_string(&wanted) : "none"));
    user_tool_free(&search.tool);
    buffer_free(&search.text);
    buffer_free(&search.key);
    buffer_free(&wanted);
    return ok;
}

static void print_outcomes(const struct invocation *invocation, json_t *outcomes, json_t *places)
{
    const char *name;
    json_t *place;
    bool any = false;
    json_object_foreach(places, name, place) {
        any |= text_is(outcomes, name, "stored");
        if (text_is(outcomes, name, "stored"))
            say("Stored %s, from %s.", name, json_string_value(place));
        else if (text_is(outcomes, name, "was_revoked"))
            say("Left out %s: the key in %s is one that was revoked.", name, json_string_value(place));
        else
            say("Left out %s, which has a key already; `keygate secret rotate %s` replaces it.", name, name);
    }
    if (any && invocation->arguments[0])
        say("They are still in %s. Take them out of it, unless other programs need them.",
            invocation->arguments[0]);
}

static enum status run(const struct invocation *invocation)
{
    struct state state = { 0 };
    struct error error;
    json_t *input = options_as_input(invocation, NULL), *keys = json_array(), *places = json_object(),
           *reply = NULL;
    json_object_set_new(input, "keys", keys);
    enum status status;
    if (!offline_load(&state, invocation->home.policy.text))
        status = STATUS_USAGE;
    else if (!home_check(&invocation->home, &error) ||
             !find_keys(invocation, state.policy, keys, places, &error))
        status = failure(&error);
    else
        status = ask(invocation, "/v1/secrets/import", NULL, json_incref(input), &reply);
    if (status == STATUS_DONE) {
        if (invocation->json)
            print_json(json_object_get(reply, "outcomes"));
        else
            print_outcomes(invocation, json_object_get(reply, "outcomes"), places);
        json_decref(reply);
    }
    json_decref(input);
    json_decref(places);
    state_free(&state);
    return status;
}

const struct command secret_import_command = {
    .name = "secret import",
    .arguments = "[FILE]",
    .summary = "Store the policy's keys from a .env file or the environment",
    .details =
        "With no FILE it also looks where gh and the AWS CLI keep theirs. It shows only names, replaces no key, "
        "and stores all or none.\n"
        "A key that was revoked is left out.",
    .example = "keygate secret import .env",
    .options =
        (const struct option[]){
            { "expires", "WHEN", "A duration (30d), a time (2030-01-31T12:00:00Z) or 'never'", false },
            OWNER_OPTION,
            { 0 },
        },
    .run = run,
};
