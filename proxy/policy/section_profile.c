/* [profile NAME] */
#include "loader.h"

static void read_rule(struct loader *loader, struct slice value, void *field)
{
    struct profile *profile = field;
    const struct rule *rule = loader_find(loader, &loader->policy->named_rules, "rule", value);
    if (!rule)
        return;
    ARENA_PUSH(loader->arena, &profile->rules, rule);
    for (size_t i = 0; i < rule->credentials.count; i++) {
        if (!credentials_contain(profile->credentials, rule->credentials.items[i]))
            ARENA_PUSH(loader->arena, &profile->credentials, rule->credentials.items[i]);
    }
}

static void read_default(struct loader *loader, struct slice value, void *field)
{
    size_t chosen = loader_choose(loader, value, (const char *const[]){ "deny", "log", NULL });
    *(enum decision *)field = chosen == 0 ? DECISION_DENY : DECISION_LOG;
}

static void *begin_profile(struct loader *loader, const char *name)
{
    struct profile *profile = arena_alloc(loader->arena, sizeof *profile);
    if (profile) {
        *profile = (struct profile){ .name = name, .fallback = DECISION_DENY, .max_connections = 1024 };
        ARENA_PUSH(loader->arena, &loader->policy->profiles, (const struct profile *)profile);
    }
    return profile;
}

/* A variable can carry only one placeholder. */
static void end_profile(struct loader *loader, void *object)
{
    const struct profile *profile = object;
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
    table_free(&variables);
    check_tunnels_in_profile(loader, profile);
}

static const struct key keys[] = {
    { "rules", KEY_OPTIONAL_LIST, read_rule, 0 },
    { "default", KEY_SINGLE, read_default, offsetof(struct profile, fallback) },
    { "max_connections", KEY_SINGLE, read_count, offsetof(struct profile, max_connections) },
    { 0 },
};

const struct section_kind profile_section = { "profile", .includable = true, .keys = keys,
                                              .begin = begin_profile, .end = end_profile };
