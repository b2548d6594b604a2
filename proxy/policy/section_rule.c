/* [rule NAME] */
#include "loader.h"

#include "keygate/base/glob.h"

static bool is_method_character(char c)
{
    return ascii_is_letter(c) || c == '-';
}

/* A mistyped method in a deny rule would deny nothing, so one that is close to a common one gets a warning.
 */
static void warn_of_typo(struct loader *loader, struct slice method)
{
    static const char *const common[] = { "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS" };
    struct suggestion suggestion = { .typed = method };
    for (size_t i = 0; i < COUNT_OF(common); i++)
        suggestion_offer(&suggestion, common[i]);
    if (suggestion.distance > 0 && suggestion.distance <= 2)
        diagnostics_warn(loader->diagnostics, loader->at, "'%.*s' is an unusual method; the nearest is %s",
                         SLICE_ARG(method), suggestion.nearest);
}

static void read_method(struct loader *loader, struct slice value, void *field)
{
    if (value.len == 0 || !slice_all(value, is_method_character)) {
        LOADER_ERROR(loader,
                     "'%.*s' is not a method: separate methods with commas, or leave the key out for any",
                     SLICE_ARG(value));
        return;
    }
    warn_of_typo(loader, value);
    ARENA_PUSH(loader->arena, (struct strings *)field, arena_string(loader->arena, value));
}

static const char *path_pattern_fault(struct slice pattern)
{
    if (!slice_starts_with(pattern, SLICE("/")))
        return "it must start with /";
    if (slice_has(pattern, '?') || slice_has(pattern, '#'))
        return "a path has no ? or #; put parameters under 'query'";
    if (slice_has(pattern, ' ') || slice_has(pattern, '\t'))
        return "separate paths with commas, and write a space as %20";
    if (slice_has(pattern, '{') || slice_has(pattern, '}'))
        return "write * for any segment, and a brace as %7B or %7D";
    if (!glob_is_path(pattern))
        return "** must be a whole segment, as in /a/**";
    if (slice_find(pattern, SLICE("%2a")) < pattern.len || slice_find(pattern, SLICE("%2A")) < pattern.len)
        return "a literal asterisk cannot be matched";
    return path_check(pattern).cause;
}

static void read_path_pattern(struct loader *loader, struct slice value, void *field)
{
    struct rule *rule = field;
    const char *fault = path_pattern_fault(value);
    if (fault) {
        LOADER_ERROR(loader, "'%.*s' is not a path pattern: %s", SLICE_ARG(value), fault);
        return;
    }
    struct path_pattern pattern;
    unsigned steps = path_ambiguities(value);
    for (unsigned reading = 0; reading < PATH_READINGS; reading++) {
        if (reading & ~steps) {
            pattern.readings[reading] = pattern.readings[reading & steps];
            continue;
        }
        struct buffer text = { 0 };
        path_read(value, reading, &text);
        pattern.readings[reading] = slice_of(arena_string(loader->arena, buffer_slice(&text)));
        loader->arena->failed |= text.failed;
        buffer_free(&text);
    }
    rule->path_ambiguities |= steps;
    ARENA_PUSH(loader->arena, &rule->paths, pattern);
}

static void read_query(struct loader *loader, struct slice value, void *field)
{
    struct rule *rule = field;
    struct slice pattern = value, name;
    if (!slice_take_until(&pattern, '=', &name) || slice_trim(name).len == 0)
        LOADER_ERROR(loader, "'%.*s' is not NAME=PATTERN; put a pattern that has a comma in double quotes",
                     SLICE_ARG(value));
    else if (pattern.len > GLOB_MAX)
        LOADER_ERROR(loader, "a query pattern has at most %d bytes", GLOB_MAX);
    else
        ARENA_PUSH(loader->arena, &rule->queries,
                   ((struct query_condition){ slice_trim(name), slice_trim(pattern) }));
}

static void read_network(struct loader *loader, struct slice value, void *field)
{
    struct rule *rule = field;
    struct cidr range;
    if (cidr_parse(value, &range))
        ARENA_PUSH(loader->arena, &rule->networks, range);
    else
        LOADER_ERROR(loader, "'%.*s' is not a range such as 10.0.0.0/8, with no bit set past the prefix",
                     SLICE_ARG(value));
}

static void read_action(struct loader *loader, struct slice value, void *field)
{
    static const enum decision actions[] = { DECISION_ALLOW, DECISION_DENY, DECISION_TUNNEL };
    *(enum decision *)field =
        actions[loader_choose(loader, value, (const char *const[]){ "allow", "deny", "tunnel", NULL })];
}

static void read_credential(struct loader *loader, struct slice value, void *field)
{
    struct credentials *credentials = field;
    const struct credential *credential =
        loader_find(loader, &loader->policy->named_credentials, "credential", value);
    if (!credential || credentials_contain(*credentials, credential))
        return;
    if (credentials->count == SWAP_USES_MAX)
        LOADER_ERROR(loader, "a rule names at most %d credentials", SWAP_USES_MAX);
    else
        ARENA_PUSH(loader->arena, credentials, credential);
}

static void *begin_rule(struct loader *loader, const char *name)
{
    struct rule *rule = arena_alloc(loader->arena, sizeof *rule);
    if (rule) {
        *rule = (struct rule){ .name = name, .location = loader->at, .action = DECISION_ALLOW };
        ARENA_PUSH(loader->arena, &loader->policy->rules, (const struct rule *)rule);
    }
    return rule;
}

static void warn_of_unreachable_host(struct loader *loader, const struct rule *rule)
{
    for (size_t i = 0; i < rule->hosts.count && rule->networks.count == 0; i++) {
        const struct host_pattern *host = &rule->hosts.items[i];
        if (host->kind == HOST_RANGE && !ip_is_unspecified(&host->range.ip) && !ip_is_public(&host->range.ip))
            diagnostics_warn(loader->diagnostics, loader->at,
                             "rule '%s' names a private address, which it reaches only with 'network = %s'",
                             rule->name, cidr_format(&host->range).text);
    }
}

static bool judges_addresses(const struct rule *rule)
{
    for (size_t i = 0; rule->action == DECISION_DENY && i < rule->hosts.count; i++) {
        if (rule->hosts.items[i].kind == HOST_RANGE)
            return true;
    }
    return rule->networks.count > 0;
}

static void end_rule(struct loader *loader, void *object)
{
    const struct rule *rule = object;
    if (loader->policy->settings.parent.resolves && judges_addresses(rule))
        LOADER_ERROR(loader,
                     "rule '%s' depends on the address dialled, which keygate never learns with "
                     "'parent_resolves = yes'",
                     rule->name);
    if (rule->action == DECISION_DENY) {
        if (rule->credentials.count > 0 || rule->networks.count > 0 || rule->allows_websocket)
            LOADER_ERROR(loader,
                         "a deny rule sends nothing, so it takes no 'credential', 'network' or 'websocket'");
        return;
    }
    if (rule->action == DECISION_TUNNEL)
        check_tunnel_rule(loader, rule);
    warn_of_unreachable_host(loader, rule);
    for (size_t i = 0; i < rule->credentials.count && loader->diagnostics->errors == 0; i++) {
        const struct credential *credential = rule->credentials.items[i];
        if (!host_patterns_overlap(&rule->hosts, &credential->hosts))
            diagnostics_warn(
                loader->diagnostics, loader->at,
                "credential '%s' is bound to none of the hosts of rule '%s', so it is never sent",
                credential->name, rule->name);
    }
}

#define AT(member) offsetof(struct rule, member)

static const struct key keys[] = {
    { "host", KEY_REQUIRED_LIST, read_host, AT(hosts) },
    { "method", KEY_LIST, read_method, AT(methods) },
    { "path", KEY_LIST, read_path_pattern, 0 },
    { "query", KEY_LIST, read_query, 0 },
    { "network", KEY_LIST, read_network, 0 },
    { "action", KEY_SINGLE, read_action, AT(action) },
    { "credential", KEY_LIST, read_credential, AT(credentials) },
    { "websocket", KEY_SINGLE, read_flag, AT(allows_websocket) },
    { "reason", KEY_SINGLE, read_text, AT(reason) },
    { 0 },
};

const struct section_kind rule_section = { "rule", .includable = true, .keys = keys, .begin = begin_rule,
                                           .end = end_rule };
