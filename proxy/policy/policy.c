#include "index.h"
#include "named.h"

#include <stdlib.h>

void *named_find(const struct table *table, struct slice name)
{
    struct table_entry *entry = table_find(table, name);
    return entry ? CONTAINER_OF(entry, struct named, entry)->object : NULL;
}

struct location named_location(const struct table *table, const char *name)
{
    struct table_entry *entry = table_find(table, slice_of(name));
    return entry ? CONTAINER_OF(entry, struct named, entry)->location : (struct location){ "", 0 };
}

void named_suggest(const struct table *table, struct suggestion *suggestion)
{
    for (const struct table_entry *entry = NULL; (entry = table_walk(table, entry));)
        suggestion_offer_unordered(suggestion, entry->key.ptr);
}

void *named_require(const struct table *table, const char *kind, struct slice name, struct error *error)
{
    void *object = named_find(table, name);
    if (object)
        return object;
    struct suggestion suggestion = { .typed = name };
    named_suggest(table, &suggestion);
    error_format(error, "there is no [%s %.*s]", kind, SLICE_ARG(name));
    if (suggestion.nearest)
        error_format(error, "%s; the nearest is '%s'", error->text, suggestion.nearest);
    return NULL;
}

const struct profile *policy_profile(const struct policy *policy, const char *name)
{
    return named_find(&policy->named_profiles, slice_of(name));
}

bool policy_require_profile(const struct policy *policy, const char *name, const struct profile **profile,
                            struct error *error)
{
    *profile = named_require(&policy->named_profiles, "profile", slice_of(name), error);
    return *profile != NULL;
}

const struct credential *policy_credential(const struct policy *policy, const char *name)
{
    return named_find(&policy->named_credentials, slice_of(name));
}

struct credentials policy_credentials_near(const struct policy *policy, const struct origin *origin)
{
    return credentials_near(&policy->credential_index, &origin->host);
}

const struct rule *policy_rule(const struct policy *policy, const char *name)
{
    return named_find(&policy->named_rules, slice_of(name));
}

const struct service *policy_service(const struct policy *policy, const char *name)
{
    return named_find(&policy->named_services, slice_of(name));
}

const struct pin *policy_pin(const struct policy *policy, const struct origin *origin)
{
    const struct pin *general = NULL;
    const struct table_entry *entry = table_find(&policy->pins, slice_of(origin->host.name));
    for (; entry; entry = table_find_next(entry)) {
        const struct pin *pin = CONTAINER_OF(entry, struct pin, entry);
        if (pin->port == origin->port)
            return pin;
        if (pin->port == 0 && (origin->port == 80 || origin->port == 443))
            general = pin;
    }
    return general;
}

struct policy *policy_hold(struct policy *policy)
{
    policy->holders++;
    return policy;
}

void policy_free(struct policy *policy)
{
    if (!policy || atomic_fetch_sub(&policy->holders, 1) > 0)
        return;
    for (size_t i = 0; i < policy->profiles.count; i++)
        rule_index_free(policy->profiles.items[i]->index);
    shared_rules_free(&policy->shared_rules);
    credential_index_free(&policy->credential_index);
    table_free(&policy->pins);
    table_free(&policy->named_services);
    table_free(&policy->named_tests);
    table_free(&policy->named_prices);
    table_free(&policy->named_secrets);
    table_free(&policy->named_issuers);
    table_free(&policy->named_identities);
    table_free(&policy->listed_prices);
    table_free(&policy->named_credentials);
    table_free(&policy->named_rules);
    table_free(&policy->named_profiles);
    arena_free(&policy->arena);
    free(policy);
}
