/*
 * The rule for a host, or for a refused request. An agent chose that request's text, so it reaches the policy
 * only by way of `learn`, which writes nothing that could be read as syntax.
 */
#include "allow.h"

#include "keygate/admin/learn.h"
#include "keygate/admin/replay.h"
#include "keygate/os/clock.h"

static bool lists_method(const struct rule *rule, const char *method)
{
    for (size_t i = 0; i < rule->methods.count; i++) {
        if (slice_equal_nocase(slice_of(rule->methods.items[i]), slice_of(method)))
            return true;
    }
    return rule->methods.count == 0;
}

/* Whether it takes every GET to the origin. */
static bool takes_all_reads(const struct rule *rule, const struct origin *origin)
{
    bool has_host = host_patterns_match(&rule->hosts, origin);
    for (size_t i = 0; rule->action == DECISION_DENY && i < rule->hosts.count; i++)
        has_host |= host_pattern_names(&rule->hosts.items[i], &origin->host) &&
                    host_pattern_covers_service(&rule->hosts.items[i], origin);
    return has_host && rule->host_templates.count == 0 && lists_method(rule, "GET") &&
           rule->paths.count == 0 && rule->conditions.count == 0 && clock_wall() < rule->until;
}

static bool read_origin(const char *text, struct origin *origin, bool *is_below, struct error *error)
{
    struct slice rest = slice_of(text);
    bool tls = true;
    if (!scheme_take(&rest, &tls))
        tls = true;
    *is_below = slice_skip(&rest, SLICE("*."));
    struct slice authority = slice_next(&rest, '/');
    if (rest.len > 0)
        return FAIL(error, "give a host without a path; to allow only one request, give its id");
    if (!origin_parse(authority, tls, origin) ||
        !(origin->host.is_ip || strchr(origin->host.name, '.') || slice_has(authority, ':') || !tls))
        return FAIL(
            error,
            "that is not a host, a request's id, a group such as github.draft, or one of npm, pip, cargo and go");
    return true;
}

bool proposal_check_host(const struct proposal *proposal, const struct origin *origin, struct error *error)
{
    const struct rules *rules = &proposal->addition.profile->rules;
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = rules->items[i];
        if (rule->action == DECISION_DENY && takes_all_reads(rule, origin))
            return FAIL(error, "the rule '%s' denies %s, and allow lifts no deny; see %s:%u", rule->name,
                        origin->host.name, rule->location.file, rule->location.line);
    }
    return true;
}

bool propose_host(struct proposal *proposal, const char *text, struct error *error)
{
    const struct rules *rules = &proposal->addition.profile->rules;
    struct origin origin;
    bool is_below;
    if (!read_origin(text, &origin, &is_below, error) ||
        (!is_below && !proposal_check_host(proposal, &origin, error)))
        return false;
    for (size_t i = 0; i < rules->count && !is_below; i++) {
        const struct rule *rule = rules->items[i];
        proposal->is_needless |= rule->action == DECISION_ALLOW && rule->until >= proposal->until &&
                                 takes_all_reads(rule, &origin);
    }
    struct buffer *out = &proposal->addition.sections;
    proposal_open_section(proposal, "rule", slice_of(origin.host.name));
    buffer_printf(out, "host = %s%s", origin.tls ? "" : "http://", is_below ? "*." : "");
    origin_write_authority(&origin, out);
    buffer_add_text(out, "\nmethod = GET, HEAD\n");
    return true;
}

bool request_may_pass(const struct state *state, const json_t *line, struct error *error)
{
    struct replayed replayed = replay(state, line, clock_wall());
    const struct verdict *verdict = &replayed.verdict;
    if (replayed.missing || !verdict->refusal.code)
        return true;
    if (verdict->rule && verdict->rule->action == DECISION_DENY)
        return FAIL(error, "the rule '%s' denies it, and allow lifts no deny", verdict->rule->name);
    return FAIL(error, "it would still be refused: %s", verdict->refusal.cause);
}

static bool check_code(const json_t *line, struct error *error)
{
    if (!text_is(line, "decision", "deny"))
        return FAIL(error, "the policy did not refuse it");
    if (text_is(line, "code", "denied") && text_at(line, "reason")[0])
        return FAIL(error, "the rule '%s' denies it, and allow lifts no deny. Its reason: %s",
                    text_at(line, "rule"), text_at(line, "reason"));
    if (text_is(line, "code", "denied"))
        return FAIL(error, "%s, and allow lifts no deny; change %s%s in the policy", text_at(line, "detail"),
                    text_at(line, "rule")[0] ? "the rule " : "the profile", text_at(line, "rule"));
    if (text_is(line, "code", "private_address"))
        return FAIL(error, "%s; give its rule a 'network', or pin the host under [hosts]",
                    text_at(line, "detail"));
    if (text_is(line, "code", "credential_missing") || text_is(line, "code", "credential_revoked"))
        return FAIL(error, "%s; store one with `keygate secret add NAME`", text_at(line, "detail"));
    if (!text_is(line, "code", "no_rule") &&
        !(text_is(line, "code", "credential_not_allowed") && !text_at(line, "rule")[0]))
        return FAIL(error, "no new rule would allow it, since %s", text_at(line, "detail"));
    if (text_at(line, "method_override")[0])
        return FAIL(error, "it names a second method in a header or its query; write a rule by hand");
    return slice_at(line, "path").ptr ||
           FAIL(error, "it is a tunnel, which needs a rule with 'action = tunnel'");
}

/* The other groups hold far more than one request shows a need for. */
static bool is_given_whole(const char *group)
{
    const char *dot = strrchr(group, '.');
    enum effect effect;
    return dot && (strcmp(dot + 1, LOGIN_GROUP) == 0 ||
                   (effect_parse(slice_of(dot + 1), &effect) && effect <= EFFECT_DRAFT));
}

static void write_learned(const json_t *learned, struct buffer *out)
{
    static const char *const keys[] = { "host",       "method",  "path",     "git_ref",
                                        "git_delete", "graphql", "mcp_tool", "websocket" };
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const json_t *items = json_object_get(learned, keys[i]);
        for (size_t j = 0; j < json_array_size(items); j++)
            buffer_printf(out, "%s%s%s%s", j == 0 ? keys[i] : "", j == 0 ? " = " : ", ",
                          json_string_value(json_array_get(items, j)),
                          j + 1 == json_array_size(items) ? "\n" : "");
    }
}

/* The new rule keeps the key, the effect and the other conditions of the one that it narrows or extends. */
static void write_rest_of(const struct rule *model, const json_t *learned, struct buffer *out)
{
    for (size_t i = 0; i < model->lines.count; i++) {
        const struct rule_line *line = &model->lines.items[i];
        if (!json_object_get(learned, line->key) && strcmp(line->key, "git_delete") != 0)
            buffer_printf(out, "%s = %.*s\n", line->key, SLICE_ARG(line->value));
    }
}

static bool is_one_of(const char *text, const char *const words[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(text, words[i]) == 0)
            return true;
    }
    return false;
}

/* Gives the rule to take the rest from, or NULL. A rule with none of its conditions would undo the nearest
 * one. */
static bool find_model(const struct proposal *proposal, const json_t *line, const struct rule **model,
                       struct error *error)
{
    static const char *const operations[] = { "git_ref", "graphql", "mcp_tool" }, *const harmless[] = {
        "", "method"
    };
    struct diagnosis diagnosis = replay_diagnosis(proposal->state, line, clock_wall());
    const char *key = text_at(line, "differs_in");
    *model = NULL;
    if (diagnosis.remedy && text_is(line, "group", diagnosis.remedy->name))
        *model = diagnosis.remedy;
    else if (diagnosis.rule && text_is(line, "nearest", diagnosis.rule->name) &&
             is_one_of(key, operations, COUNT_OF(operations)))
        *model = diagnosis.rule;
    else if (text_at(line, "group")[0])
        return FAIL(error,
                    "the log does not say enough for a narrow rule; `keygate allow %s` adds its whole group",
                    text_at(line, "group"));
    else if (!is_one_of(key, harmless, COUNT_OF(harmless)))
        return FAIL(
            error,
            "it fails the '%s' of the rule '%s', which a new rule would get round; change that in the policy",
            key, text_at(line, "nearest"));
    return true;
}

static bool has_conditions_at(const struct profile *profile, const json_t *line)
{
    struct host host;
    bool is_host = host_parse(slice_at(line, "host"), &host);
    for (size_t i = 0; i < profile->rules.count; i++) {
        const struct rule *rule = profile->rules.items[i];
        bool has_conditions = rule->reads & READS_MESSAGE;
        for (size_t j = 0; has_conditions && rule->action != DECISION_DENY && j < rule->hosts.count; j++) {
            if (!is_host || host_pattern_names(&rule->hosts.items[j], &host))
                return true;
        }
    }
    return false;
}

static bool is_plain_in_path(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "/-._~@:+");
}

/* A `*` could reach past the rule that is copied, or into one that has conditions. */
static bool use_exact_path(const json_t *line, json_t *learned, struct error *error)
{
    if (!slice_all(slice_at(line, "path"), is_plain_in_path))
        return FAIL(error, "its path has characters that cannot be written in a rule; write one by hand");
    json_object_set_new(learned, "path", json_pack("[s]", text_at(line, "path")));
    return true;
}

static bool write_rule(struct proposal *proposal, const json_t *line, json_t *learned, struct error *error)
{
    const struct credential *credential =
        policy_credential(proposal->state->policy, text_at(line, "placeholder_of"));
    const struct rule *model;
    struct buffer *out = &proposal->addition.sections, hint = { 0 };
    if (!find_model(proposal, line, &model, error))
        return false;
    if ((model || has_conditions_at(proposal->addition.profile, line)) &&
        !use_exact_path(line, learned, error))
        return false;
    if (json_object_get(learned, "rpc_method") && !json_object_get(learned, "mcp_tool"))
        return FAIL(error, "it calls no tool; `keygate learn` prints a rule for such a message");
    buffer_printf(&hint, "%s %s", text_at(line, "method"), text_at(line, "host"));
    proposal_open_section(proposal, "rule", buffer_slice(&hint));
    buffer_free(&hint);
    write_learned(learned, out);
    if (model)
        write_rest_of(model, learned, out);
    else if (credential && !credential_is_captured(credential))
        buffer_printf(out, "credential = %s\n", credential->name);
    return true;
}

bool propose_request(struct proposal *proposal, const json_t *line, struct error *error)
{
    const struct policy *policy = proposal->state->policy;
    if (!check_code(line, error))
        return false;
    struct replayed now = replay(proposal->state, line, clock_wall());
    proposal->request = line;
    proposal->is_needless = !now.missing && !now.verdict.refusal.code && now.verdict.rule &&
                            now.verdict.rule->until >= proposal->until;
    if (proposal->is_needless)
        return true;
    if (is_given_whole(text_at(line, "group")) && name_is_valid(slice_at(line, "group"))) {
        proposal_list(proposal, text_at(line, "group"));
        return true;
    }
    json_t *lessons = json_object(), *plain = json_copy((json_t *)line);
    json_object_del(plain, "quiet");
    enum lesson lesson = learn_from(lessons, plain, policy);
    json_t *rules = learn_finish(lessons, policy);
    bool ok =
        json_array_size(rules) > 0 ? write_rule(proposal, line, json_array_get(rules, 0), error)
        : lesson == LESSON_NEEDS_VALUES
            ? FAIL(error,
                   "its profile has variables, so a rule for it would serve every sandbox; write one by hand")
            : FAIL(error, "its host, method or operation cannot be written in a rule");
    json_decref(rules);
    json_decref(plain);
    json_decref(lessons);
    return ok;
}
