/* [credential NAME] */
#include "loader.h"

#include "keygate/base/encoding.h"
#include "keygate/policy/environment.h"

enum { PREFIX_MAX = 64 };

void read_bound_host(struct loader *loader, struct slice value, void *field)
{
    struct host_patterns *hosts = field;
    size_t before = hosts->count;
    read_host(loader, value, hosts);
    if (hosts->count > before && !hosts->items[before].tls)
        LOADER_ERROR(loader, "a key travels only over TLS, so its host cannot be '%.*s'", SLICE_ARG(value));
}

static bool is_variable_character(char c)
{
    return ascii_is_alnum(c) || c == '_';
}

bool loader_check_variable(struct loader *loader, const char *name, const char *key)
{
    if (!name[0] || ascii_is_digit(name[0]) || !slice_all(slice_of(name), is_variable_character))
        LOADER_ERROR(loader,
                     "'%s' cannot name a variable: give '%s' letters, digits and _, with no digit first",
                     name, key);
    else if (environment_is_reserved(name))
        LOADER_ERROR(loader, "keygate sets %s itself; give '%s' another name", name, key);
    else
        return true;
    return false;
}

static void read_variable(struct loader *loader, struct slice value, void *field)
{
    const char *name = arena_string(loader->arena, value);
    if (loader_check_variable(loader, name, "env"))
        ARENA_PUSH(loader->arena, (struct strings *)field, name);
}

static bool is_prefix_character(char c)
{
    return percent_is_unreserved(c) || c == ':';
}

static void read_prefix(struct loader *loader, struct slice value, void *field)
{
    if (value.len > PREFIX_MAX || !slice_all(value, is_prefix_character))
        LOADER_ERROR(loader, "a prefix has up to %d letters, digits and - _ . ~ :", PREFIX_MAX);
    read_text(loader, value, field);
}

static void read_add(struct loader *loader, struct slice value, void *field)
{
    struct credential *credential = field;
    credential->adds =
        frame_parse_template(slice_of(arena_string(loader->arena, value)), &credential->added_frame);
    if (!credential->adds)
        LOADER_ERROR(
            loader,
            "'add' takes {}, Bearer {}, Token token={}, Basic USER:{} or Basic {}:PASSWORD, with any first word");
}

static void read_foreign(struct loader *loader, struct slice value, void *field)
{
    *(bool *)field = loader_choose(loader, value, (const char *const[]){ "deny", "allow", NULL }) == 1;
}

static void read_git_host(struct loader *loader, struct slice value, void *field)
{
    struct origin origin;
    if (origin_parse(value, true, &origin) && slice_is_ascii(value))
        read_texts(loader, value, field);
    else
        LOADER_ERROR(loader, "'%.*s' is not one host's name, with or without a port", SLICE_ARG(value));
}

/* It goes into a line of shell. */
static void read_git_user(struct loader *loader, struct slice value, void *field)
{
    if (!name_is_valid(value))
        LOADER_ERROR(loader, "'git_user' takes " NAME_RULES);
    read_text(loader, value, field);
}

static void *begin_credential(struct loader *loader, const char *name)
{
    struct credential *credential = arena_alloc(loader->arena, sizeof *credential);
    if (!credential)
        return NULL;
    *credential = (struct credential){ .name = name,
                                       .prefix = "kg_",
                                       .git_user = "x-access-token",
                                       .sourcing = { .refresh = 5 * MINUTE, .timeout = 30 * SECOND },
                                       .minting.lifetime = 15 * MINUTE };
    if (!credential_begin_type(loader, credential))
        return NULL;
    ARENA_PUSH(loader->arena, &loader_policy(loader)->credentials, (const struct credential *)credential);
    return credential;
}

static void add_default_variable(struct loader *loader, struct credential *credential)
{
    char variable[NAME_SIZE];
    size_t len = 0;
    for (const char *c = credential->name; *c && len < sizeof variable; c++)
        variable[len++] = (char)(ascii_is_alnum(*c) ? ascii_upper(*c) : '_');
    read_variable(loader, (struct slice){ variable, len }, &credential->variables);
}

static bool can_be_filled(const struct place *place)
{
    return place->kind != PLACE_PATH && place->kind != PLACE_COOKIE && place->kind != PLACE_MESSAGE;
}

static void end_credential(struct loader *loader, void *object)
{
    struct credential *credential = object;
    finish_fetch(loader, credential);
    loader_policy(loader)->has_owners |= credential->is_per_owner;
    if (credential->is_per_owner && credential->sourcing.from != FROM_STORE)
        LOADER_ERROR(loader, "'per_owner' cannot go with a 'source', which gives one key to all");
    if (credential_is_certificate(credential))
        return;
    if (credential->variables.count == 0)
        add_default_variable(loader, credential);
    for (size_t i = 0; i < credential->git_hosts.count; i++) {
        struct origin origin;
        if (origin_parse(slice_of(credential->git_hosts.items[i]), true, &origin) &&
            !credential_is_bound(credential, &origin))
            LOADER_ERROR(loader, "'git_host' names %s, which is not under 'host'",
                         credential->git_hosts.items[i]);
    }
    if (credential->places.count == 0)
        read_place(loader, SLICE("header:Authorization"), &credential->places);
    else if (credential->adds && !can_be_filled(&credential->places.items[0]))
        LOADER_ERROR(
            loader, "'add' fills the first place under 'in', and a path, cookie or message cannot be filled");
}

#define AT(member) offsetof(struct credential, member)

static const struct key keys[] = {
    { "host", KEY_REQUIRED_LIST, read_bound_host, AT(hosts), NULL,
      "The only hosts to which the key is ever sent, written as in a rule. No rule can widen them, and "
      "`http://` is an error." },
    { "env", KEY_LIST, read_variable, AT(variables), "the name in upper case, with `_` for `-` and `.`",
      "The variables in which a sandbox finds the placeholder." },
    { "in", KEY_LIST, read_place, AT(places), "`header:Authorization`",
      "The places where the placeholder is swapped for the key: `header:NAME`, `cookie:NAME`, `query:NAME`, "
      "`path:PATTERN`, `form:NAME`, `json:POINTER` or, in a WebSocket, `message:POINTER`. In a path, `{}` marks the key, and `*` may appear "
      "only in later segments. A request may not have a place twice." },
    { "prefix", KEY_SINGLE, read_prefix, AT(prefix), "`kg_`",
      "What the placeholder starts with, for clients that check. It can have up to 64 letters, digits and "
      "`-_.~:`, and 40 characters follow it." },
    { "add", KEY_SINGLE, read_add, 0, NULL,
      "How to supply the key when the client leaves the first place empty: `{}`, `Bearer {}`, `Basic "
      "USER:{}` or `Basic {}:PASSWORD`. It cannot fill a path or a multipart form, and a JSON place needs a "
      "JSON body that has the parent object." },
    { "foreign", KEY_SINGLE, read_foreign, AT(allows_foreign), "`deny`",
      "`allow` lets other people's keys through to these hosts. With `deny`, keygate also looks on their "
      "port 80, in any body that starts like JSON, and in `text/plain` read as a form. Beside a placeholder "
      "in a Basic login, a password counts as a key if it has 16 letters or digits. A user name does if it "
      "has no `@`, and has 16 in a row or 32 in all." },
    { "foreign_in", KEY_LIST, read_place, AT(foreign_places), NULL,
      "More places to watch for other people's keys." },
    { "rate", KEY_SINGLE, read_rate, AT(rate), NULL,
      "A limit on the requests that use the key, across all sandboxes of a node." },
    { "budget", KEY_LIST, read_budget, AT(budgets), NULL,
      "How much all sandboxes together may spend on models with the key or, with `per_owner`, how much each owner's may. It is written as in a profile." },
    { "git_host", KEY_LIST, read_git_host, AT(git_hosts), NULL,
      "Hosts where git logs in with the placeholder. git also uses HTTPS for their SSH remotes." },
    { "git_user", KEY_SINGLE, read_git_user, AT(git_user), "`x-access-token`",
      "The user name of that login." },
    { "per_owner", KEY_SINGLE, read_flag, AT(is_per_owner), "`no`",
      "`yes` keeps a key for each owner, and gives a sandbox only its own owner's. It cannot be combined "
      "with a `source`." },
    { "source", KEY_SINGLE, read_source, AT(sourcing), "`store`",
      "Where the secret comes from: `store`, `file:PATH`, `env:NAME` of the server, or `command:PROGRAM "
      "ARGUMENTS`. A command has no shell: quotes group words, and nothing is expanded. A new or changed "
      "command needs a restart. `run` refuses to show the folder of a file." },
    { "refresh", KEY_SINGLE, read_duration, AT(sourcing.refresh), "`5m`",
      "How often the source is read again, which can be as often as `1s`." },
    { "source_timeout", KEY_SINGLE, read_duration, AT(sourcing.timeout), "`30s`",
      "How long one reading may take. It may give at most 64 KiB." },
    { "field", KEY_SINGLE, read_pointer, AT(sourcing.field), "the whole output",
      "A JSON pointer to the secret in what the source gives. A static key cannot be a whole JSON object." },
    { "expiry_field", KEY_SINGLE, read_pointer, AT(sourcing.expiry_field), NULL,
      "A JSON pointer to the secret's expiry: an RFC 3339 time, Unix seconds, or, if under a billion, "
      "seconds from now. 0 means no expiry." },
    { "type", KEY_SINGLE, read_type, AT(type), "`static`",
      "What kind of secret it is. Each type is described below, with the keys that only it takes. A type "
      "that mints tokens renews one that is in use when it has a quarter of its life or 10 minutes left, "
      "whichever is less." },
    { 0 },
};

const struct section_kind credential_section = {
    .name = "credential",
    .heading = "[credential NAME]",
    .description =
        "Says where a key may go, and where it comes from. Store the key itself with `keygate secret "
        "add NAME`.",
    .keys = keys,
    .kind_keys = &credential_type_keys,
    .begin = begin_credential,
    .end = end_credential,
};
