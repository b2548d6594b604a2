/* [profile NAME] */
#include "loader.h"
#include "policy/index.h"

#include "keygate/base/glob.h"
#include "keygate/os/file.h"

static void read_default(struct loader *loader, struct slice value, void *field)
{
    READ_DECISION(loader, value, field, DECISION_DENY, DECISION_LOG, DECISION_ASK);
}

static void read_effect_action(struct loader *loader, struct slice value, void *field)
{
    READ_DECISION(loader, value, field, DECISION_ALLOW, DECISION_ASK, DECISION_QUEUE, DECISION_MOCK,
                  DECISION_DENY);
}

static void read_trifecta(struct loader *loader, struct slice value, void *field)
{
    READ_DECISION(loader, value, field, DECISION_ALLOW, DECISION_ASK, DECISION_DENY);
}

static void read_record(struct loader *loader, struct slice value, void *field)
{
    static const char *const words[] = {
        [RECORD_BLOCKED] = "blocked", [RECORD_NO] = "no", [RECORD_YES] = "yes", NULL
    };
    ((struct profile *)field)->record = (enum record_setting)loader_choose(loader, value, words);
}

static void read_set(struct loader *loader, struct slice value, void *field)
{
    struct slice name;
    if (!slice_take_until(&value, '=', &name))
        LOADER_ERROR(loader, "'%.*s' is not NAME=VALUE; put a value that has a comma in double quotes",
                     SLICE_ARG(value));
    else if (loader_check_variable(loader, arena_string(loader->arena, name = slice_trim(name)), "set"))
        read_texts(loader, loader_printf(loader, "%.*s=%.*s", SLICE_ARG(name), SLICE_ARG(slice_trim(value))),
                   field);
}

/* `keygate run` knows whose home folder ~ is. */
static void read_jail_path(struct loader *loader, struct slice value, void *field)
{
    bool is_in_home = slice_equal(value, SLICE("~")) || slice_starts_with(value, SLICE("~/"));
    read_texts(
        loader,
        is_in_home
            ? value
            : slice_of(
                  file_path_join(policy_loader(loader)->folder, arena_string(loader->arena, value)).text),
        field);
}

static void read_folder(struct loader *loader, struct slice value, void *field)
{
    if (!glob_is_path(value))
        LOADER_ERROR(loader, "in '%.*s', ** must be a whole part of the path", SLICE_ARG(value));
    read_jail_path(loader, value, field);
}

static void read_port(struct loader *loader, struct slice value, void *field)
{
    struct error error;
    if (!ports_add(field, value, &error))
        LOADER_ERROR(loader, "%s", error.text);
}

/* The profile that the section being read extends; NULL if there is none, or it has not been read. */
static const struct profile *base_of(struct loader *loader)
{
    const struct ini_entry *entry = ini_find(loader->section, SLICE("extends"));
    if (!entry || slice_equal(ini_unquote(entry->value), loader->section->name))
        return NULL;
    return named_find(&loader_policy(loader)->named_profiles, ini_unquote(entry->value));
}

static void read_extends(struct loader *loader, struct slice value, void *field)
{
    (void)field;
    if (!base_of(loader))
        LOADER_ERROR(loader, "there is no [profile %.*s] above this one, or in the main file",
                     SLICE_ARG(value));
}

/* Before the section's own keys, which replace these. */
static void inherit_settings(struct profile *profile, const struct profile *base)
{
    profile->fallback = base->fallback;
    memcpy(profile->for_effect, base->for_effect, sizeof base->for_effect);
    profile->trifecta = base->trifecta;
    profile->secrets = base->secrets;
    profile->record = base->record;
    profile->quarantine = base->quarantine;
    profile->max_connections = base->max_connections;
    profile->forward = base->forward;
    profile->publish = base->publish;
}

static bool sets_variable(const struct profile *profile, struct slice setting)
{
    struct slice name = slice_head(setting, slice_find(setting, SLICE("=")) + 1);
    for (size_t i = 0; i < profile->variables.count; i++) {
        if (slice_starts_with(slice_of(profile->variables.items[i]), name))
            return true;
    }
    return false;
}

/* After the section's own keys. Its `folder` is not among them, since two profiles cannot have one folder. */
static void inherit_lists(struct loader *loader, struct profile *profile, const struct profile *base)
{
    struct error error;
    profile_take_rules(loader, profile, base, policy_loader(loader)->enforced.rules.count);
    for (size_t i = 0; i < base->variables.count; i++) {
        if (!sets_variable(profile, slice_of(base->variables.items[i])))
            ARENA_PUSH(loader->arena, &profile->variables, base->variables.items[i]);
    }
    for (size_t i = 0; i < base->readable.count; i++)
        ARENA_PUSH(loader->arena, &profile->readable, base->readable.items[i]);
    for (size_t i = 0; i < base->writable.count; i++)
        ARENA_PUSH(loader->arena, &profile->writable, base->writable.items[i]);
    for (size_t i = 0; i < base->budgets.count; i++) {
        const struct budget *budget = &base->budgets.items[i];
        if (!budgets_find(&profile->budgets, budget) && !budgets_put(&profile->budgets, budget, &error))
            LOADER_ERROR(loader, "with those of profile '%s', %s", base->name, error.text);
    }
}

/* A key that only the enforced rules use is none of an included file's doing. */
static void check_credentials(struct loader *loader, const struct profile *profile)
{
    const struct profile *enforced = &policy_loader(loader)->enforced;
    struct credentials checked = { 0 };
    for (size_t i = enforced->rules.count; i < profile->rules.count; i++) {
        const struct credentials *used = &profile->rules.items[i]->credentials;
        for (size_t j = 0; j < used->count; j++) {
            if (credentials_contain(checked, used->items[j]))
                continue;
            check_included_credential(loader, used->items[j]);
            ARENA_PUSH(&policy_loader(loader)->scratch, &checked, used->items[j]);
        }
    }
}

static void *begin_profile(struct loader *loader, const char *name)
{
    struct profile *profile = arena_alloc(loader->arena, sizeof *profile);
    if (profile) {
        *profile = (struct profile){ .name = name,
                                     .location = loader->at,
                                     .fallback = DECISION_DENY,
                                     .trifecta = DECISION_ALLOW,
                                     .max_connections = 1024 };
        for (size_t i = 0; i < EFFECTS; i++)
            profile->for_effect[i] = DECISION_ALLOW;
        if (base_of(loader))
            inherit_settings(profile, base_of(loader));
        profile_take_rules(loader, profile, &policy_loader(loader)->enforced, 0);
        ARENA_PUSH(loader->arena, &loader_policy(loader)->profiles, (const struct profile *)profile);
    }
    return profile;
}

/* A variable can carry only one placeholder. */
static void check_variables(struct loader *loader, const struct profile *profile)
{
    struct table variables = { 0 };
    for (size_t i = 0; i < profile->credentials.count; i++) {
        const struct credential *credential = profile->credentials.items[i];
        for (size_t j = 0; j < credential->variables.count; j++) {
            struct slice variable = slice_of(credential->variables.items[j]);
            struct table_entry *entry = arena_alloc(loader->arena, sizeof *entry);
            if (table_find(&variables, variable))
                LOADER_ERROR(loader, "profile '%s' sets %s twice; give credential '%s' another 'env'",
                             profile->name, variable.ptr, credential->name);
            else if (entry)
                table_add(&variables, entry, variable);
        }
    }
    for (size_t i = 0; i < profile->variables.count; i++) {
        struct slice setting = slice_of(profile->variables.items[i]), name = slice_next(&setting, '=');
        if (table_find(&variables, name))
            LOADER_ERROR(loader, "profile '%s' has %.*s under 'set', but it carries a placeholder",
                         profile->name, SLICE_ARG(name));
    }
    table_free(&variables);
}

static void end_profile(struct loader *loader, void *object)
{
    struct profile *profile = object;
    if (base_of(loader))
        inherit_lists(loader, profile, base_of(loader));
    if (loader_is_included(loader, profile->location.file))
        check_credentials(loader, profile);
    check_variables(loader, profile);
    if (profile->wanted.names.count > VALUES_MAX)
        LOADER_ERROR(loader, "profile '%s' has %zu variables, but a sandbox has at most %d values",
                     profile->name, profile->wanted.names.count, VALUES_MAX);
    if (profile->budgets.count > 0 && !profile->counts_usage && loader->diagnostics->errors == 0)
        LOADER_ERROR(
            loader,
            "profile '%s' has a budget, but none of its rules is counted: list a model's service, or add 'usage = yes' to a rule",
            profile->name);
    check_tunnels_in_profile(loader, profile);
    profile->index = rule_index_build(&profile->rules, &loader_policy(loader)->shared_rules, loader->arena);
    arena_free(&policy_loader(loader)->scratch);
}

#define AT(member) offsetof(struct profile, member)

static const struct key keys[] = {
    { "rules", KEY_OPTIONAL_LIST, read_listed_rule, 0, NULL,
      "The rules, services and services' groups that the sandbox gets, in order. `NAME until TIME` lists "
      "one only until then, though a `deny` never lapses in this way." },
    { "extends", KEY_SINGLE, read_extends, 0, NULL,
      "A profile to build on, which stands above this one or in the main file. Its rules come after this one's. Its other keys but `folder` hold unless this one sets them, and lists are joined." },
    { "default", KEY_SINGLE, read_default, AT(fallback), "`deny`",
      "What happens to a request that matches no rule. `log` forwards it with no key, on ports 80 and 443 "
      "only. `ask` does so if a person approves." },
    { "read", KEY_SINGLE, read_effect_action, AT(for_effect[EFFECT_READ]), "`allow`",
      "What happens to every request whose effect is `read`: `allow`, `ask`, `queue`, `mock` or `deny`. "
      "This can only make a rule's action stricter, in that order." },
    { "draft", KEY_SINGLE, read_effect_action, AT(for_effect[EFFECT_DRAFT]), "`allow`",
      "The same, for the effect `draft`." },
    { "submit", KEY_SINGLE, read_effect_action, AT(for_effect[EFFECT_SUBMIT]), "`allow`",
      "The same, for the effect `submit`." },
    { "irreversible", KEY_SINGLE, read_effect_action, AT(for_effect[EFFECT_IRREVERSIBLE]), "`allow`",
      "The same, for the effect `irreversible`." },
    { "trifecta", KEY_SINGLE, read_trifecta, AT(trifecta), "`allow`",
      "What happens to outbound requests once the sandbox has read both private and untrusted data: "
      "`allow`, `ask` or `deny`." },
    { "secrets", KEY_SINGLE, read_secret_action, AT(secrets), "chosen by the request",
      "What happens to a request that holds a secret, unless its rule says: `allow`, `log`, `mask`, `ask` or "
      "`deny`. By default an outbound request is denied. Model calls, other requests, and all under `default = "
      "log` are logged." },
    { "record", KEY_SINGLE, read_record, 0, "`blocked`",
      "Which requests are kept for `keygate har`. `blocked` keeps those that were not sent, with 256 KiB of "
      "each body, for which keygate waits up to half a second. `yes` keeps all with their responses, and 8 "
      "MiB of each body. `no` keeps none." },
    { "quarantine", KEY_SINGLE, read_rate, AT(quarantine), NULL,
      "A rate of denials, such as `20/m`, at which the sandbox is paused until `keygate resume`. These "
      "codes count: `no_rule`, `denied`, `above_ceiling`, `trifecta`, `foreign_credential`, "
      "`credential_not_allowed`, `private_address`, `uninspectable_body`, `uses_exhausted`, "
      "`ambiguous_path` and `host_mismatch`." },
    { "budget", KEY_LIST, read_budget, AT(budgets), NULL,
      "How much each sandbox may spend on models, such as `2500 tokens`, `2m tokens/d` or `20 USD/month`. With no period, it is for the sandbox's life." },
    { "set", KEY_LIST, read_set, AT(variables), NULL,
      "Variables for the sandbox's environment, as `NAME=VALUE`. They may not be secrets, a placeholder's "
      "variable, or one that keygate sets." },
    { "ro", KEY_LIST, read_jail_path, AT(readable), NULL,
      "Paths that `keygate run` shows read-only. `~/` is the user's home. A missing path is skipped, and "
      "the command's flags win." },
    { "rw", KEY_LIST, read_jail_path, AT(writable), NULL, "Paths that `keygate run` shows writable." },
    { "forward", KEY_LIST, read_port, AT(forward), NULL,
      "Ports of your loopback that `keygate run` lets the jail reach. A change applies from the next run." },
    { "publish", KEY_LIST, read_port, AT(publish), NULL,
      "Ports of the jail that `keygate run` opens on your loopback." },
    { "folder", KEY_LIST, read_folder, AT(folders), NULL,
      "Patterns for the folders in which `keygate run` picks this profile. The working folder or the "
      "nearest folder above it counts. If two profiles have that folder, `run` refuses to start." },
    { "max_connections", KEY_SINGLE, read_count, AT(max_connections), "`1024`",
      "How many connections each sandbox may have open." },
    { 0 },
};

const struct section_kind profile_section = {
    .name = "profile",
    .heading = "[profile NAME]",
    .description =
        "Says what one kind of sandbox gets. A `deny` rule that matches wins, and otherwise the first "
        "rule that matches applies. Sandboxes use the profile named `default` unless they are given "
        "another.",
    .includable = true,
    .keys = keys,
    .begin = begin_profile,
    .end = end_profile,
};
