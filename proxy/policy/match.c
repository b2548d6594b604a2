/* Where a request leaves room for doubt, an allow rule matches less and a deny rule matches more. */
#include "match.h"

#include "keygate/base/encoding.h"
#include "keygate/base/glob.h"
#include "keygate/http/query.h"

/* A tunnel could carry either scheme. */
static bool service_matches(const struct host_pattern *pattern, const struct request *request, bool denies)
{
    if (request->is_tunnel)
        return pattern->port == request->origin.port || (denies && !pattern->port_written);
    return host_pattern_covers_service(pattern, &request->origin);
}

static bool host_matches(const struct rule *rule, const struct request *request,
                         const struct candidate *address)
{
    const struct origin *origin = &request->origin;
    bool denies = rule->action == DECISION_DENY;
    if (!denies && !request->is_tunnel)
        return host_patterns_match(&rule->hosts, origin);
    for (size_t i = 0; i < rule->hosts.count; i++) {
        const struct host_pattern *pattern = &rule->hosts.items[i];
        bool leads_there = denies && address && pattern->kind == HOST_RANGE &&
                           cidr_contains(&pattern->range, &address->endpoint.ip);
        if ((leads_there || host_pattern_names(pattern, &origin->host)) &&
            service_matches(pattern, request, denies))
            return true;
    }
    return false;
}

bool rule_lists_method(const struct rule *rule, struct slice method)
{
    for (size_t i = 0; i < rule->methods.count; i++) {
        if (slice_equal_nocase(slice_of(rule->methods.items[i]), method))
            return true;
    }
    return false;
}

static struct slice without_trailing_slashes(struct slice path)
{
    while (slice_ends_with(path, SLICE("/")))
        path.len--;
    return path;
}

static bool path_matches(const struct rule *rule, const struct reading *reading)
{
    for (size_t i = 0; i < rule->paths.count; i++) {
        struct slice pattern = rule->paths.items[i].readings[reading->path_steps];
        if (rule->action == DECISION_DENY ? glob_match_path(without_trailing_slashes(pattern),
                                                            without_trailing_slashes(reading->path), true)
                                          : glob_match_path(pattern, reading->path, false))
            return true;
    }
    return rule->paths.count == 0;
}

/* An allow rule needs the parameter, and all of its values to match. A deny rule needs any one. */
static bool query_matches(const struct query_condition *condition, struct slice query, bool denies)
{
    struct query_cursor cursor = { .rest = query };
    struct buffer value = { 0 };
    bool present = false, any = false, all = true;
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        enum name_match name = parameter_is_named(&parameter, condition->name);
        if (name == NAME_DIFFERS)
            continue;
        present |= name == NAME_EQUALS;
        /* Servers that split at a semicolon see only the start of the value. */
        struct slice whole = parameter.value;
        struct slice values[] = { whole, slice_head(whole, slice_find(whole, SLICE(";"))) };
        for (size_t i = 0; i < (denies ? 2U : 1U); i++) {
            buffer_truncate(&value, 0);
            percent_decode_form(values[i], &value);
            bool matches = value.failed ? denies : glob_match_value(condition->pattern, buffer_slice(&value));
            any |= matches;
            all &= matches;
        }
    }
    buffer_free(&value);
    return denies ? any : present && all;
}

enum mismatch rule_match(const struct rule *rule, const struct request *request,
                         const struct reading *reading, const struct candidate *address)
{
    if (!host_matches(rule, request, address))
        return MISMATCH_HOST;
    if (request->is_tunnel && rule->action == DECISION_DENY)
        return MISMATCH_NONE; /* whatever it denies there could pass unseen */
    if (rule->action == DECISION_TUNNEL && !request->is_tunnel)
        return MISMATCH_METHOD;
    if (rule->methods.count > 0 && !rule_lists_method(rule, reading->method))
        return MISMATCH_METHOD;
    if (!path_matches(rule, reading))
        return MISMATCH_PATH;
    for (size_t i = 0; i < rule->queries.count; i++) {
        if (!query_matches(&rule->queries.items[i], request->query, rule->action == DECISION_DENY))
            return MISMATCH_QUERY;
    }
    return MISMATCH_NONE;
}
