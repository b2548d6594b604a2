/* A rule's conditions on everything but the body. */
#include "match.h"

#include "keygate/base/encoding.h"
#include "keygate/base/glob.h"
#include "keygate/http/query.h"

const char *mismatch_key(enum mismatch mismatch)
{
    static const char *const keys[] = { NULL,
#define X(name, key) key,
                                        MISMATCHES(X)
#undef X
    };
    return keys[mismatch];
}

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

static bool is_withheld(struct slice name, struct slice withheld)
{
    struct query_cursor cursor = { .rest = withheld };
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        if (parameter_is_named(&parameter, name) != NAME_DIFFERS)
            return true;
    }
    return slice_equal(withheld, SLICE("*"));
}

/* Names are compared as they are written, so one that has an escape is not listed. */
static bool has_only(struct strings names, struct slice query)
{
    struct query_cursor cursor = { .rest = query };
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        bool is_listed = false;
        for (size_t i = 0; i < names.count && !is_listed; i++)
            is_listed = glob_match_value(slice_of(names.items[i]), parameter.name);
        if (!is_listed)
            return false;
    }
    return true;
}

static struct match match_query(const struct rule *rule, const struct subject *subject)
{
    struct match match = MATCHES;
    for (size_t i = 0; i < rule->queries.count; i++) {
        struct room room;
        struct query_condition condition = rule->queries.items[i];
        condition.pattern = fill_text(condition.pattern, subject->facts->values, &room);
        if (is_withheld(condition.name, subject->facts->withheld))
            match = (struct match){ .mismatch = MISMATCH_QUERY, .obstacle = OBSTACLE(UNSEEN, NULL) };
        else if (!query_matches(&condition, subject->request->query, matches_widely(rule, subject)))
            return DIFFERS_IN(QUERY);
    }
    if (rule->query_names.count == 0)
        return match;
    if (slice_equal(subject->facts->withheld, SLICE("*")))
        return (struct match){ .mismatch = MISMATCH_QUERY, .obstacle = OBSTACLE(UNSEEN, NULL) };
    bool fits = has_only(rule->query_names, subject->request->query) &&
                has_only(rule->query_names, subject->facts->withheld);
    return fits ? match : DIFFERS_IN(QUERY_ONLY);
}

static struct match match_address(const struct rule *rule, const struct candidate *address)
{
    enum mismatch first = rule->countries.count > 0 ? MISMATCH_COUNTRY : MISMATCH_ASN;
    if (!rule_asks_whose_address(rule))
        return MATCHES;
    if (!address)
        return (struct match){ .mismatch = rule->action == DECISION_DENY ? first : MISMATCH_NONE,
                               .awaits_address = true };
    bool in_country = rule->countries.count == 0, in_asn = rule->asns.count == 0;
    for (size_t i = 0; i < rule->countries.count; i++)
        in_country |=
            slice_equal_nocase(slice_of(rule->countries.items[i]), slice_of(address->whose.country));
    for (size_t i = 0; i < rule->asns.count; i++)
        in_asn |= rule->asns.items[i] == address->whose.asn;
    return !in_country ? DIFFERS_IN(COUNTRY) : !in_asn ? DIFFERS_IN(ASN) : MATCHES;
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

static struct match match_head(const struct rule *rule, const struct subject *subject)
{
    const struct request *request = subject->request;
    const struct candidate *address = subject->facts->address;
    if (subject->facts->now >= rule->until)
        return DIFFERS_IN(UNTIL);
    if (!host_matches(rule, subject))
        return DIFFERS_IN(HOST);
    if (request->is_tunnel && rule->action == DECISION_DENY)
        return match_address(rule, address); /* whatever else it denies there could pass unseen */
    if ((rule->action == DECISION_TUNNEL && !request->is_tunnel) ||
        (rule->methods.count > 0 && !rule_lists_method(rule, subject->reading.method)))
        return DIFFERS_IN(METHOD);
    if (!path_matches(rule, subject, matches_widely(rule, subject)))
        return DIFFERS_IN(PATH);
    bool is_unseen = rule->headers.count > 0 && subject->facts->lacks_headers;
    if (!is_unseen && !headers_match(&rule->headers, matches_widely(rule, subject), request->fields,
                                     subject->facts->values))
        return DIFFERS_IN(HEADER);
    struct match match = match_query(rule, subject);
    if (!match.mismatch && is_unseen)
        return (struct match){ .mismatch = MISMATCH_HEADER, .obstacle = OBSTACLE(UNSEEN, NULL) };
    return match.mismatch ? match : match_address(rule, address);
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
    if (!match.mismatch && rule_masks(rule) && !subject->speaks_graphql && !subject->request->is_tunnel)
        return DIFFERS_IN(MASK);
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
