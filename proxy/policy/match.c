/* Matches a rule: its time, host, method and path, and then the conditions that it has of the table's. */
#include "condition.h"

#include "keygate/base/glob.h"

/* A tunnel could carry either scheme. */
static bool service_matches(const struct host_pattern *pattern, const struct request *request, bool denies)
{
    if (request->is_tunnel)
        return pattern->port == request->origin.port || (denies && !pattern->port_written);
    return denies ? host_pattern_covers_service(pattern, &request->origin)
                  : pattern->tls == request->origin.tls && pattern->port == request->origin.port;
}

/* NULL if the values make no host of it, which policy_decide() has ruled out. */
static const struct host_pattern *host_at(const struct rule *rule, size_t i, struct slice values,
                                          struct host_pattern *filled)
{
    const char *template = rule_host_template(rule, i);
    if (!template)
        return &rule->hosts.items[i];
    return fill_host(template, values, filled) ? filled : NULL;
}

static bool host_matches(const struct rule *rule, const struct subject *subject)
{
    const struct request *request = subject->request;
    const struct candidate *address = subject->facts->address;
    const struct origin *origin = &request->origin;
    bool denies = rule->action == DECISION_DENY;
    for (size_t i = 0; i < rule->hosts.count; i++) {
        struct host_pattern filled;
        const struct host_pattern *pattern = host_at(rule, i, subject->facts->values, &filled);
        if (!pattern)
            return denies;
        bool leads_there = denies && address && pattern->kind == HOST_RANGE &&
                           cidr_contains(&pattern->range, &address->endpoint.ip);
        if (service_matches(pattern, request, denies) &&
            (leads_there || host_pattern_names(pattern, &origin->host)))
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

static bool path_matches(const struct rule *rule, const struct subject *subject, bool is_wide)
{
    const struct reading *reading = &subject->reading;
    struct room room;
    for (size_t i = 0; i < rule->paths.count; i++) {
        struct slice pattern =
            fill_path(&rule->paths.items[i], reading->path_steps, subject->facts->values, &room);
        if (is_wide ? glob_match_path(without_trailing_slashes(pattern),
                                      without_trailing_slashes(reading->path), true)
                    : glob_match_path(pattern, reading->path, false))
            return true;
    }
    return rule->paths.count == 0;
}

/* Until the address is known, a deny does not match and any other rule does. `first` is the first to need it.
 */
static struct match await_address(const struct rule *rule, const struct condition_kind *first)
{
    return (struct match){ .mismatch = rule->action == DECISION_DENY ? first->id : MISMATCH_NONE,
                           .awaits_address = true };
}

/*
 * The rule's conditions that read any of `parts`. One that fails outweighs one that cannot tell, and of those
 * that cannot tell, the last is given. The address is asked about only if all before it match.
 */
static struct match match_conditions(const struct rule *rule, const struct subject *subject, unsigned parts)
{
    enum mismatch unseen = MISMATCH_NONE;
    for (size_t i = 0; i < rule->conditions.count; i++) {
        const struct condition *condition = &rule->conditions.items[i];
        const struct condition_kind *kind = condition->kind;
        if (!(kind->reads & parts) || (kind->reads == READS_ADDRESS && unseen))
            continue;
        if (kind->reads == READS_ADDRESS && !subject->facts->address)
            return await_address(rule, kind);
        if (kind->reads == READS_HEADERS && subject->facts->lacks_headers) {
            unseen = kind->id;
            continue;
        }
        struct match match = kind->match(condition->data, rule, subject);
        if (match.obstacle.kind)
            unseen = match.mismatch;
        else if (match.mismatch)
            return match;
    }
    return unseen ? (struct match){ .mismatch = unseen, .obstacle = OBSTACLE(UNSEEN, NULL) } : MATCHES;
}

bool rule_covers_url(const struct rule *rule, const struct subject *subject)
{
    return host_matches(rule, subject) && path_matches(rule, subject, matches_widely(rule, subject));
}

bool rule_could_mean_url(const struct rule *rule, const struct subject *subject)
{
    for (size_t i = 0; i < rule->hosts.count; i++) {
        if (host_pattern_names(&rule->hosts.items[i], &subject->request->origin.host))
            return path_matches(rule, subject, true);
    }
    return false;
}

/* All but the conditions on the body. */
static struct match match_head(const struct rule *rule, const struct subject *subject)
{
    const struct request *request = subject->request;
    if (subject->facts->now >= rule->until)
        return DIFFERS_IN(UNTIL);
    if (!host_matches(rule, subject))
        return DIFFERS_IN(HOST);
    /* Whatever else the rule denies there could pass through a tunnel unseen. */
    if (request->is_tunnel && rule->action == DECISION_DENY)
        return match_conditions(rule, subject, READS_FACTS | READS_ADDRESS);
    if (rule->action == DECISION_TUNNEL && !request->is_tunnel)
        return DIFFERS_IN(METHOD);
    if (rule->methods.count > 0 && !rule_lists_method(rule, subject->reading.method))
        return DIFFERS_IN(METHOD);
    if (!path_matches(rule, subject, matches_widely(rule, subject)))
        return DIFFERS_IN(PATH);
    if (rule->conditions.count == 0)
        return MATCHES;
    return match_conditions(rule, subject, READS_FACTS | READS_HEADERS | READS_QUERY | READS_ADDRESS);
}

/* A rule that asks, queues or mocks also takes what an allow would, such as a protocol's own traffic. Only a
 * recording can mock an MCP session's, though. */
static struct match match_any_body(const struct rule *rule, const struct subject *subject)
{
    struct match match = rule_match_body(rule, subject);
    enum protocol protocol = rule->body.protocol;
    if (!match.mismatch || match.obstacle.kind || rule->action == DECISION_DENY ||
        !matches_widely(rule, subject) || (protocol != PROTOCOL_GIT && protocol != PROTOCOL_MCP))
        return match;
    struct subject to_pass = *subject;
    to_pass.is_to_pass = true;
    struct match narrow = rule_match_body(rule, &to_pass);
    bool cannot_mock =
        narrow.is_set_up && protocol == PROTOCOL_MCP && rule->action == DECISION_MOCK && !rule->mock.replay;
    return narrow.mismatch || cannot_mock || match_head(rule, &to_pass).mismatch ? match : narrow;
}

struct match rule_match(const struct rule *rule, const struct subject *subject)
{
    struct match match = match_head(rule, subject);
    if (match.mismatch || !rule_reads_body(rule) ||
        (subject->request->is_tunnel && rule->action == DECISION_DENY))
        return match;
    struct match of_body = match_any_body(rule, subject);
    of_body.awaits_address = match.awaits_address;
    return of_body;
}

struct match rule_match_narrowly(const struct rule *rule, const struct subject *subject)
{
    struct subject to_pass = *subject;
    to_pass.is_to_pass = true;
    return rule_match(rule, &to_pass);
}
