/* A profile's list of rules: those that it names, those that are enforced, and those of another profile. */
#include "loader.h"

/* Other profiles may list the rule for good, so it is a copy that lapses. A deny rule never does. */
static const struct rule *lapsing(struct loader *loader, const struct rule *rule, millis until)
{
    struct rule *copy = until < rule->until && rule->action != DECISION_DENY
                            ? arena_alloc(loader->arena, sizeof *copy)
                            : NULL;
    if (!copy)
        return rule;
    *copy = *rule;
    copy->until = until;
    copy->is_listed = false;
    copy->lines.items = NULL;
    copy->lines.count = 0;
    for (size_t i = 0; i < rule->lines.count; i++) {
        if (strcmp(rule->lines.items[i].key, "until") != 0)
            ARENA_PUSH(loader->arena, &copy->lines, rule->lines.items[i]);
    }
    struct rule_line line = { "until", loader_printf(loader, "%s", time_format(until).text) };
    ARENA_PUSH(loader->arena, &copy->lines, line);
    return copy;
}

static void add_rule(struct loader *loader, struct profile *profile, const struct rule *rule, millis until)
{
    register_capture(loader, rule);
    rule = lapsing(loader, rule, until);
    ARENA_PUSH(&policy_loader(loader)->scratch, &profile->rules, rule);
    loader_want_also(loader, &profile->wanted, &rule->wanted);
    profile->path_ambiguities |= rule->path_ambiguities;
    profile->counts_usage |= rule->counts_usage;
    profile->has_tunnels |= rule->action == DECISION_TUNNEL;
    for (size_t i = 0; i < rule->credentials.count; i++) {
        if (!credentials_contain(profile->credentials, rule->credentials.items[i]))
            ARENA_PUSH(loader->arena, &profile->credentials, rule->credentials.items[i]);
    }
}

static bool has_rule(const struct profile *profile, const struct rule *rule)
{
    for (size_t i = 0; i < profile->rules.count; i++) {
        if (profile->rules.items[i] == rule)
            return true;
    }
    return false;
}

/* A service's deny rules guard all of its groups, and so come with any. False if the group has no rules. */
static bool add_group(struct loader *loader, struct profile *profile, const struct service *service,
                      struct slice group, millis until)
{
    bool exists = false;
    for (size_t i = 0; i < service->rules.count; i++) {
        const struct rule *rule = service->rules.items[i];
        size_t prefix = strlen(service->name) + 1; /* a name is empty if memory ran short */
        bool is_member = strlen(rule->name) >= prefix && slice_equal(slice_of(rule->name + prefix), group);
        exists |= is_member;
        if ((is_member || rule->action == DECISION_DENY) && !has_rule(profile, rule))
            add_rule(loader, profile, rule, until);
    }
    return exists;
}

static void note_service(struct loader *loader, struct profile *profile, const struct service *service)
{
    for (size_t i = 0; i < profile->services.count; i++) {
        if (profile->services.items[i] == service)
            return;
    }
    ARENA_PUSH(loader->arena, &profile->services, service);
}

/* NAME, NAME.GROUP or NAME.*; false if NAME is no service. */
static bool read_service_rules(struct loader *loader, struct slice value, millis until,
                               struct profile *profile)
{
    const struct table *services = &loader_policy(loader)->named_services;
    const struct service *service = named_find(services, value);
    const char *dot = service || value.len == 0 ? NULL : memrchr(value.ptr, '.', value.len);
    struct slice group = dot ? slice_from(value, (size_t)(dot - value.ptr) + 1) : SLICE("");
    if (!service && (!dot || !(service = named_find(services, slice_head(value, value.len - group.len - 1)))))
        return false;

    note_service(loader, profile, service);
    bool is_all = slice_equal(group, SLICE("*"));
    for (enum effect each = EFFECT_READ;
         (!dot || is_all) && each <= (is_all ? EFFECT_IRREVERSIBLE : EFFECT_DRAFT); each++)
        add_group(loader, profile, service, slice_of(effect_name(each)), until);
    if (dot && !is_all && !add_group(loader, profile, service, group, until) && !service->is_faulty) {
        struct suggestion suggestion = { .typed = value };
        for (size_t i = 0; i < service->rules.count; i++)
            suggestion_offer(&suggestion, service->rules.items[i]->name);
        LOADER_ERROR(loader, "service '%s' has no rule '%.*s'; the nearest is '%s'", service->name,
                     SLICE_ARG(group), suggestion.nearest ? suggestion.nearest : service->name);
    }
    return true;
}

/* Takes " until TIME" off the end of an item. */
static millis take_until(struct loader *loader, struct slice *value)
{
    struct slice rest = *value, name = slice_next_of(&rest, " \t");
    millis until = NEVER;
    rest = slice_trim(rest);
    if (!slice_skip_nocase(&rest, SLICE("until ")))
        return NEVER;
    read_time(loader, slice_trim(rest), &until);
    *value = name;
    return until;
}

void read_listed_rule(struct loader *loader, struct slice value, void *field)
{
    millis until = take_until(loader, &value);
    const struct policy *policy = loader_policy(loader);
    const struct rule *rule = named_find(&policy->named_rules, value);
    if (rule) {
        if (!has_rule(&policy_loader(loader)->enforced, rule))
            add_rule(loader, field, rule, until);
    } else if (!read_service_rules(loader, value, until, field)) {
        struct suggestion suggestion = { .typed = value };
        named_suggest(&policy->named_rules, &suggestion);
        named_suggest(&policy->named_services, &suggestion);
        LOADER_ERROR(loader, "there is no [rule %.*s]%s%s%s", SLICE_ARG(value),
                     suggestion.nearest ? "; the nearest is '" : "",
                     suggestion.nearest ? suggestion.nearest : "", suggestion.nearest ? "'" : "");
    }
}

void profile_take_rules(struct loader *loader, struct profile *profile, const struct profile *other,
                        size_t first)
{
    struct profile listed = { .rules.count = profile->rules.count };
    for (size_t i = first; i < other->rules.count; i++) {
        listed.rules.items = profile->rules.items;
        if (!has_rule(&listed, other->rules.items[i]))
            add_rule(loader, profile, other->rules.items[i], NEVER);
    }
    for (size_t i = 0; i < other->services.count; i++)
        note_service(loader, profile, other->services.items[i]);
}

void compile_enforced_rules(struct loader *loader)
{
    struct policy_loader *state = policy_loader(loader);
    struct profile *enforced = &state->enforced;
    for (size_t i = 0; i < state->enforce.count && !loader->arena->failed; i++) {
        const struct ini_entry *item = &state->enforce.items[i];
        const struct rule *rule = named_find(&state->policy->named_rules,
                                             slice_head(item->value, slice_find(item->value, SLICE(" "))));
        loader->at = (struct location){ state->policy->files.items[0], item->line };
        if (rule && loader_is_included(loader, rule->location.file))
            LOADER_ERROR(loader, "rule '%s' is in %s, whose author could change it; move it to this file",
                         rule->name, rule->location.file);
        read_listed_rule(loader, item->value, enforced);
    }
    struct rules scratch = enforced->rules;
    enforced->rules = (struct rules){ 0 };
    for (size_t i = 0; i < scratch.count; i++)
        ARENA_PUSH(loader->arena, &enforced->rules, scratch.items[i]);
}
