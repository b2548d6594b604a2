/* [rule NAME] */
#include "loader.h"
#include "policy/condition.h"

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
    static const char *const words[] = { "allow", "deny", "ask", "queue", "mock", "tunnel", "mask", NULL };
    static const enum decision actions[] = { DECISION_ALLOW, DECISION_DENY,   DECISION_ASK, DECISION_QUEUE,
                                             DECISION_MOCK,  DECISION_TUNNEL, DECISION_DENY };
    *(enum decision *)field = actions[loader_choose(loader, value, words)];
}

/* A TLS handshake has room for one. */
static void check_one_certificate(struct loader *loader, struct credentials named,
                                  const struct credential *added)
{
    for (size_t i = 0; credential_is_certificate(added) && i < named.count; i++) {
        const struct credential *other = named.items[i];
        if (credential_is_certificate(other) && host_patterns_overlap(&other->hosts, &added->hosts))
            LOADER_ERROR(
                loader,
                "client certificates '%s' and '%s' share a host, and a request can present only one; give each a rule",
                other->name, added->name);
    }
}

static void read_credential(struct loader *loader, struct slice value, void *field)
{
    struct credentials *credentials = field;
    const struct credential *credential =
        loader_find(loader, &loader_policy(loader)->named_credentials, "credential", value);
    if (!credential || credentials_contain(*credentials, credential))
        return;
    check_included_credential(loader, credential);
    check_one_certificate(loader, *credentials, credential);
    if (credentials->count == SWAP_USES_MAX)
        LOADER_ERROR(loader, "a rule names at most %d credentials", SWAP_USES_MAX);
    else
        ARENA_PUSH(loader->arena, credentials, credential);
}

static void read_max_body(struct loader *loader, struct slice value, void *field)
{
    if (!size_parse(value, field))
        LOADER_ERROR(loader, "'%.*s' is not a size, such as 512k or 10m", SLICE_ARG(value));
}

static void read_deny_status(struct loader *loader, struct slice value, void *field)
{
    static const int statuses[] = { 403, 404, 426 };
    *(int *)field =
        statuses[loader_choose(loader, value, (const char *const[]){ "403", "404", "426", NULL })];
}

static void read_exposes(struct loader *loader, struct slice value, void *field)
{
    static const unsigned sets[] = { 0, EXPOSES_PRIVATE, EXPOSES_UNTRUSTED, EXPOSES_OUTBOUND };
    unsigned *exposes = field;
    size_t errors = loader->diagnostics->errors;
    unsigned set = sets[loader_choose(
        loader, value, (const char *const[]){ "none", "private", "untrusted", "outbound", NULL })];
    if (errors == loader->diagnostics->errors && *exposes && (*exposes == EXPOSES_STATED || set == 0))
        LOADER_ERROR(loader, "'none' stands alone under 'exposes'");
    *exposes |= set | EXPOSES_STATED;
}

static void *begin_rule(struct loader *loader, const char *name)
{
    struct rule *rule = arena_alloc(loader->arena, sizeof *rule);
    struct service *service = loader->section->service;
    if (!rule)
        return NULL;
    *rule = (struct rule){ .name = name,
                           .service = service ? service->name : NULL,
                           .location = loader->at,
                           .action = DECISION_ALLOW,
                           .until = NEVER,
                           .limits.max_body = NO_MAX_BODY };
    policy_loader(loader)->rule = rule;
    policy_loader(loader)->wanted = &rule->wanted;
    ARENA_PUSH(loader->arena, &loader_policy(loader)->rules, (const struct rule *)rule);
    if (service)
        ARENA_PUSH(loader->arena, &service->rules, (const struct rule *)rule);
    for (size_t i = 0; i < loader->section->entries.count; i++) {
        const struct ini_entry *entry = &loader->section->entries.items[i];
        const struct key *key = keys_find(rule_section.keys, entry->key);
        if (!key)
            key = kind_keys_find(&condition_keys, entry->key);
        if (key)
            ARENA_PUSH(loader->arena, &rule->lines, ((struct rule_line){ key->name, entry->value }));
    }
    return rule;
}

/* A profile names rules and services in one list. */
static void check_name(struct loader *loader, const struct rule *rule)
{
    struct slice name = slice_of(rule->name);
    const char *dot = strrchr(rule->name, '.');
    enum effect group;
    bool is_group = dot && (effect_parse(slice_of(dot + 1), &group) ||
                            (rule->service && strcmp(dot + 1, LOGIN_GROUP) == 0));
    if (rule->service && !is_group && rule->action != DECISION_DENY)
        LOADER_ERROR(loader,
                     "a preset's rule that is not named " LOGIN_GROUP ", " EFFECT_WORDS " must deny or mask");
    const struct service *service =
        named_find(&loader_policy(loader)->named_services,
                   is_group ? slice_head(name, (size_t)(dot - rule->name)) : name);
    if (service && !rule->service)
        LOADER_ERROR(loader, "the name '%s' is taken by service '%s'", rule->name, service->name);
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
    return rule->networks.count > 0 || rule_asks_whose_address(rule);
}

static bool is_for_model(const struct policy *policy, const struct credential *credential)
{
    const struct service *service = policy_service(policy, credential->name);
    return credential->budgets.count > 0 || (service && service->counts_usage);
}

static void end_rule(struct loader *loader, void *object)
{
    struct rule *rule = object;
    check_name(loader, rule);
    if (rule->service && rule->wanted.names.count > 0)
        loader_want_also(loader, &rule->wanted, &loader->section->service->wanted);
    rule->counts_usage |= rule->service && loader->section->service->counts_usage;
    for (size_t i = 0; i < rule->credentials.count; i++)
        rule->counts_usage |= is_for_model(loader_policy(loader), rule->credentials.items[i]);
    finish_mask(loader, rule);
    rule_finish_conditions(loader, rule);
    if (rule_reads_body(rule) && rule->allows_websocket)
        LOADER_ERROR(loader,
                     "a WebSocket's messages are not read, so they would bypass this rule's body conditions");
    check_mock(loader, rule);
    finish_capture(loader, rule);
    if (rule->action == DECISION_QUEUE && rule->allows_websocket)
        LOADER_ERROR(loader, "a WebSocket cannot be stored for later; use 'action = ask'");
    if (loader_policy(loader)->settings.parent.resolves && judges_addresses(rule))
        LOADER_ERROR(loader,
                     "rule '%s' depends on the address dialled, which keygate never learns with "
                     "'parent_resolves = yes'",
                     rule->name);
    if (rule->action == DECISION_DENY) {
        if (rule->credentials.count > 0 || rule->networks.count > 0 || rule->allows_websocket)
            LOADER_ERROR(loader,
                         "a deny rule sends nothing, so it takes no 'credential', 'network' or 'websocket'");
        if (rule_has_limits(rule))
            LOADER_ERROR(loader,
                         "a deny rule sends nothing, so it takes no 'rate', 'max_uses' or 'max_body'");
        return;
    }
    if (rule->deny_status)
        LOADER_ERROR(loader, "'deny_status' needs 'action = deny'");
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
    { "host", KEY_REQUIRED_LIST, read_rule_host_or_file, 0, NULL,
      "The request must be for one of these: `a.example`, `*.a.example`, `eu-*.a.example`, `*`, an address or a range. That "
      "means TLS on port 443, unless you write `a.example:8443` or `http://a.example`. Names are compared "
      "in lower case and punycode. `file:PATH` reads a list of them." },
    { "method", KEY_LIST, read_method, AT(methods), "any",
      "The request must have one of these methods. TRACE and TRACK pass only where they are listed, and "
      "never with a key." },
    { "path", KEY_LIST, read_path_pattern, 0, "any",
      "The path must match one of these. `*` matches within one segment, and never an empty one. `**` is a "
      "whole segment, and matches any number of them." },
    { "until", KEY_SINGLE, read_time, AT(until), NULL,
      "A time, such as `2030-01-31T12:00:00Z`, at which the rule stops matching, even if it denies. Streams "
      "that nothing else allows are then cut." },
    { "network", KEY_LIST, read_network, 0, NULL,
      "Private ranges that the request may also reach. Without this key or a pin in `[hosts]`, it cannot "
      "reach loopback, private, link-local, carrier-grade NAT, multicast, documentation or reserved "
      "addresses." },
    { "action", KEY_SINGLE, read_action, AT(action), "`allow`",
      "What happens to a matching request: `allow`, `deny`, `ask`, `queue`, `mock`, `tunnel` or `mask`. A "
      "`deny` rule takes no `credential`, `network`, `websocket` or limit." },
    { "credential", KEY_LIST, read_credential, AT(credentials), NULL,
      "Up to 8 credentials that the request may use." },
    { "websocket", KEY_SINGLE, read_flag, AT(allows_websocket), "`no`",
      "`yes` allows an upgrade to a WebSocket. The handshake is judged like any GET, but the messages are "
      "only searched for secrets." },
    { "rate", KEY_SINGLE, read_rate, AT(limits.rate), NULL,
      "How many requests each sandbox may make in a period, such as `60/m`. The count survives a reload, "
      "but not a restart." },
    { "max_uses", KEY_SINGLE, read_count, AT(limits.max_uses), NULL,
      "How many requests a sandbox may make in its life, up to 1,000,000. A use is given back only if no "
      "connection to the origin was made. Counts go by the rule's name, so renaming it starts them again." },
    { "max_body", KEY_SINGLE, read_max_body, AT(limits.max_body), NULL,
      "How many bytes a body may have as it is sent, or a tunnel or WebSocket may carry upwards. A body of "
      "unknown length is cut before the excess, so the origin sees only its start." },
    { "usage", KEY_SINGLE, read_flag, AT(counts_usage), "`no`",
      "`yes` if its POSTs are calls to a model, whose tokens are logged and count against budgets. They always are if it names the credential of a model's service, or one with a `budget`." },
    { "effect", KEY_SINGLE, read_effect, AT(effect), "chosen by the method",
      "How much the request changes: `read`, `draft`, `submit` or `irreversible`." },
    { "exposes", KEY_LIST, read_exposes, AT(exposes), "chosen by the credential",
      "`none`, or any of `private` (the response has private data), `untrusted` (it has text that strangers "
      "can write) and `outbound` (the request can carry data to them). Without a credential, the default "
      "is `untrusted, outbound`. With one, it is `private`, and also `outbound` if the effect is above "
      "`draft`." },
    { "secrets", KEY_SINGLE, read_secret_action, AT(secrets), "as the profile says",
      "What happens to a request that holds a secret: `allow`, `log`, `mask`, `ask` or `deny`." },
    { "reason", KEY_SINGLE, read_text, AT(reason), NULL,
      "Text that the agent reads in a refusal under this rule, and that an approver reads." },
    { "quiet", KEY_SINGLE, read_flag, AT(is_quiet), "`no`",
      "`yes` keeps this rule's denials out of quarantine, summaries and `learn`. They are still logged." },
    { "deny_status", KEY_SINGLE, read_deny_status, AT(deny_status), "`403`",
      "The status of a `deny` rule's refusal. Use `404` or `426` for a client that gives up only on that "
      "status." },
    { "log_query", KEY_LIST, read_texts, AT(log_query), NULL,
      "The query parameters whose values are logged." },
    { "rewrite_page_links", KEY_SINGLE, read_flag, AT(rewrites_page_links), "`no`",
      "`yes` puts the request's own path into the `next`, `prev`, `first` and `last` links of the response's "
      "`Link` header, and keeps their queries. It is for an API whose links name the same list by a path "
      "that the rule does not match." },
    { "capture", KEY_LIST, read_captured_field, AT(capture.captured_fields), NULL,
      "Up to 8 tokens to take out of the response and replace with placeholders: a JSON pointer, `/NAME` "
      "for a form field, or `header:NAME`. This applies to every response from the rule's URL, whichever "
      "rule allowed the request." },
    { "capture_host", KEY_LIST, read_bound_host, AT(capture.hosts), "the rule's hosts",
      "The hosts where those placeholders work. A request that uses one counts as reading private data, "
      "unless its rule sets `exposes`." },
    { "capture_in", KEY_LIST, read_place, AT(capture.places),
      "`header:Authorization`, and at the rule's own URLs the field of the same name",
      "The places where those placeholders are swapped." },
    { "capture_claims", KEY_LIST, read_claim, AT(capture.shown_claims), NULL,
      "JSON pointers to claims. If a captured token is a JWT, its placeholder is one too, with these claims "
      "and no valid signature." },
    { "mock_status", KEY_SINGLE, read_mock_status, AT(mock), "`200`",
      "The status with which a mocked request is answered, from 200 to 599." },
    { "mock_body", KEY_SINGLE, read_mock_body, AT(mock), "empty",
      "The body of that answer: text, or `file:PATH` of up to 32 MiB. An included policy may name only "
      "files under its own folder, and none if the main policy is in or below that folder." },
    { "mock_har", KEY_SINGLE, read_mock_har, AT(mock), NULL,
      "A HAR file of up to 512 MiB, from which mocked requests are answered. Cookies and keygate's own "
      "refusals are left out." },
    { "audience", KEY_LIST, read_brief_source, AT(briefing.audience), "worked out from the request",
      "Whom the request reaches, for its approver. An item is a JSON pointer, which reads JSON, forms and "
      "the query alike; a phrase with fields as in `impact`, which is left out if one is missing; or `*` "
      "for the host. For MCP, a pointer starts at the tool's arguments." },
    { "content", KEY_LIST, read_brief_source, AT(briefing.content), "worked out from the request",
      "What the request says, for its approver, written like `audience`. Here `*` is every field not yet "
      "shown. Without it, a warning names those fields." },
    { "impact", KEY_SINGLE, read_impact, AT(briefing.impact), "worked out from the request",
      "One sentence on what the request does, for its approver. `{/channel}` is a field, and `{$method}` "
      "and `{$host}` are the request's. `{$3}`, `{$2..3}` and `{$4..-1}` are segments of the path. "
      "`{/amount in /currency}` shows 2005 and usd as 20.05 USD, but does not convert ISK, UGX, MGA, IQD or "
      "LYD. A part in square brackets is left out if one of its fields is missing." },
    { 0 },
};

const struct section_kind rule_section = {
    .name = "rule",
    .heading = "[rule NAME]",
    .description =
        "Describes a kind of request, and what happens to it. A rule matches when all of its conditions "
        "hold.\n\n"
        "It can have at most one of `mail_to`, `git_ref`, `graphql` and `mcp_tool`. `json` can go with "
        "any of them but `git_ref`, and `form` with none. A rule for a WebSocket or a tunnel can have "
        "no condition on the body. A GET or HEAD may have a body only under a rule that reads it.\n\n"
        "If a request overrides its method, both methods must pass. keygate looks at the headers "
        "`X-HTTP-Method-Override`, `X-HTTP-Method` and `X-Method-Override`, and at `_method`, "
        "`$httpMethod` and `_HttpMethod` in the query or a POST's body.",
    .includable = true,
    .keys = keys,
    .kind_keys = &condition_keys,
    .begin = begin_rule,
    .end = end_rule,
};
