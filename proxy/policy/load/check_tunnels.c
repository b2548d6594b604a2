/* A tunnel is not looked into, so it may not lead anywhere that the policy means to look. */
#include "loader.h"

#define ANY_VALUE "; a variable counts as any name that it could make"

static bool shares_a_port(const struct host_patterns *tunnel, const struct host_patterns *hosts,
                          bool bare_is_any_port)
{
    for (size_t i = 0; i < tunnel->count; i++) {
        for (size_t j = 0; j < hosts->count; j++) {
            const struct host_pattern *one = &tunnel->items[i], *other = &hosts->items[j];
            if ((one->port == other->port || (bare_is_any_port && !other->port_written)) &&
                host_pattern_names_overlap(one, other))
                return true;
        }
    }
    return false;
}

static bool looks_at_requests(const struct rule *rule)
{
    return rule->methods.count > 0 || rule->paths.count > 0 || (rule->reads & READS_MESSAGE) ||
           rule->capture.name;
}

void check_tunnel_rule(struct loader *loader, const struct rule *tunnel)
{
    if (looks_at_requests(tunnel) || tunnel->credentials.count > 0 || tunnel->allows_websocket)
        LOADER_ERROR(
            loader,
            "a tunnel is not read, so it takes no 'method', 'path', 'query', 'header', 'credential' or 'websocket', and no condition on the body");
}

static void check_against_credentials(struct loader *loader, const struct rule *tunnel)
{
    struct credentials credentials = loader_policy(loader)->credentials;
    loader->at = tunnel->location;
    for (size_t i = 0; i < credentials.count; i++) {
        if (shares_a_port(&tunnel->hosts, &credentials.items[i]->hosts, false))
            LOADER_ERROR(
                loader,
                "tunnel '%s' leads to a host and port of credential '%s', where any key could then be "
                "used unseen%s",
                tunnel->name, credentials.items[i]->name, tunnel->host_templates.count > 0 ? ANY_VALUE : "");
    }
}

void check_tunnels_against_credentials(struct loader *loader)
{
    struct policy *policy = loader_policy(loader);
    for (size_t i = 0; i < policy->rules.count; i++) {
        if (policy->rules.items[i]->action == DECISION_TUNNEL)
            check_against_credentials(loader, policy->rules.items[i]);
    }
}

void check_tunnels_in_profile(struct loader *loader, const struct profile *profile)
{
    for (size_t i = 0; i < profile->rules.count; i++) {
        const struct rule *tunnel = profile->rules.items[i];
        for (size_t j = 0; tunnel->action == DECISION_TUNNEL && j < profile->rules.count; j++) {
            const struct rule *rule = profile->rules.items[j];
            bool denies = rule->action == DECISION_DENY;
            if (rule->action != DECISION_TUNNEL && looks_at_requests(rule) &&
                shares_a_port(&tunnel->hosts, &rule->hosts, denies))
                diagnostics_error(
                    loader->diagnostics, tunnel->location,
                    "in profile '%s', tunnel '%s' would bypass the conditions of rule '%s' for the same host and "
                    "port%s%s",
                    profile->name, tunnel->name, rule->name,
                    denies ? "; a deny rule covers every port unless it names one" : "",
                    tunnel->host_templates.count + rule->host_templates.count > 0 ? ANY_VALUE : "");
        }
    }
}
