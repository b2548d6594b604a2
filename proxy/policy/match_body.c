/*
 * A rule's conditions on the body. A request is decided again at each address, at the moment of sending and
 * after each reload, when its body may be gone, so what a rule concludes is kept with the request.
 */
#include "match.h"

#include "keygate/base/glob.h"
#include "keygate/base/shortage.h"
#include "keygate/inspect/git.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/mcp.h"
#include "keygate/inspect/media.h"
#include "keygate/inspect/operations.h"

#define SET_UP ((struct match){ .is_set_up = true })

struct conclusion {
    uint64_t fingerprint;
    struct match match;
};

struct culprit culprit_keep(struct inspection *body, enum mismatch key, size_t condition, struct slice value)
{
    struct culprit culprit = { (uint8_t)key, value.len <= CULPRIT_MAX ? (uint8_t)value.len : 0,
                               (uint16_t)condition, (uint32_t)body->culprits.len };
    buffer_add(&body->culprits, slice_head(value, culprit.len));
    return culprit;
}

static bool any_pattern_matches(struct strings patterns, struct slice value, bool ignore_case,
                                struct slice values)
{
    struct room room;
    for (size_t i = 0; i < patterns.count; i++) {
        struct slice pattern = fill_text(slice_of(patterns.items[i]), values, &room);
        if ((ignore_case ? glob_match_value_nocase : glob_match_value)(pattern, value))
            return true;
    }
    return false;
}

static bool operation_matches(const struct body_conditions *conditions, struct slice name, bool is_wide,
                              struct slice values)
{
    if (conditions->protocol == PROTOCOL_GIT) {
        bool deletes = slice_skip(&name, GIT_DELETE_PREFIX);
        if (is_wide ? conditions->git_delete && !deletes : deletes && !conditions->git_delete)
            return false;
    }
    return any_pattern_matches(conditions->operations, name, is_wide || conditions->protocol == PROTOCOL_MAIL,
                               values);
}

/* An allow needs at least one, and all to match. A deny needs any one. `*decisive` is the one that settles
 * it. */
static bool operations_match(const struct body_conditions *conditions, struct slice names, bool is_wide,
                             struct slice values, struct slice *decisive)
{
    bool any = names.len > 0;
    while (names.len > 0) {
        *decisive = slice_next(&names, '\0');
        if (operation_matches(conditions, *decisive, is_wide, values) == is_wide)
            return is_wide;
    }
    return any && !is_wide;
}

static struct match match_push_options(struct strings patterns, const struct inspection *body, bool is_wide,
                                       struct slice values)
{
    if (body->is_recalled)
        return match_obstructed(OBSTACLE(UNSEEN, NULL));
    bool holds = !is_wide;
    for (struct slice options = buffer_slice(&body->push.options); options.len > 0 && holds != is_wide;)
        holds = any_pattern_matches(patterns, slice_next(&options, '\0'), false, values);
    return holds ? MATCHES : DIFFERS_IN(GIT_OPTION);
}

/* `json` is about the arguments of each call. */
static struct match match_calls(const struct body_conditions *conditions, struct inspection *body,
                                struct slice names, bool is_wide, struct slice values)
{
    bool reads_arguments = conditions->json.count > 0, calls = false;
    struct slice root = { 0 }, message = { 0 };
    struct obstacle obstacle = reads_arguments ? inspection_json(body, &root) : NO_OBSTACLE;
    struct match match = DIFFERS_IN(MCP_TOOL);
    if (names.len == 0)
        return match;
    for (struct json_cursor batch = json_enter_batch(root); names.len > 0;) {
        struct slice name = slice_next(&names, '\0');
        bool has_message = json_next(&batch, &message);
        if (mcp_is_set_up(name))
            continue;
        calls = true;
        if (slice_starts_with(name, MCP_METHOD_PREFIX) ||
            !operation_matches(conditions, name, is_wide, values))
            match = DIFFERS_IN(MCP_TOOL);
        else if (reads_arguments)
            match = has_message ? fields_match(&conditions->json, is_wide, body, &message, values)
                                : match_obstructed(obstacle);
        else
            match = MATCHES;
        if (!match.obstacle.kind && (match.mismatch == MISMATCH_NONE) != is_wide)
            continue;
        if (!match.culprit.key)
            match.culprit = culprit_keep(body, MISMATCH_MCP_TOOL, 0, name);
        return match;
    }
    return calls || is_wide ? match : SET_UP;
}

/* A rule with both `json` and `form` goes by the body's type. */
static struct match match_fields(const struct body_conditions *conditions, struct inspection *body,
                                 bool is_wide, struct slice values)
{
    if (conditions->json.count == 0 ||
        (conditions->form.count > 0 && media_of(body->request->fields) != MEDIA_JSON))
        return fields_match(&conditions->form, is_wide, body, NULL, values);
    struct slice root;
    struct obstacle obstacle = inspection_json(body, &root);
    return obstacle.kind ? match_obstructed(obstacle)
                         : fields_match(&conditions->json, is_wide, body, &root, values);
}

/* On some hosts a push option merges a branch, so an allow takes only those that it lists. */
static struct match match_rest(const struct body_conditions *conditions, const struct facts *facts,
                               bool is_wide)
{
    struct inspection *body = facts->body;
    if (conditions->git_options.count > 0 ||
        (conditions->protocol == PROTOCOL_GIT && !is_wide && body->push.options.len > 0))
        return match_push_options(conditions->git_options, body, is_wide, facts->values);
    struct match match = match_fields(conditions, body, is_wide, facts->values);
    return match.mismatch || conditions->scope.steps.count == 0 ? match
                                                                : scope_match(&conditions->scope, facts);
}

static struct match conclude(const struct body_conditions *conditions, const struct facts *facts,
                             bool is_wide)
{
    struct inspection *body = facts->body;
    struct slice values = facts->values;
    static const enum mismatch mismatches[PROTOCOLS] = {
        [PROTOCOL_GIT] = MISMATCH_GIT_REF,
        [PROTOCOL_GRAPHQL] = MISMATCH_GRAPHQL,
        [PROTOCOL_MAIL] = MISMATCH_MAIL_TO,
    };
    if (conditions->masked.len > 0)
        return masked_alias_match(conditions->masked, body);
    if (conditions->protocol == PROTOCOL_NONE)
        return match_fields(conditions, body, is_wide, values);
    struct slice names;
    struct obstacle obstacle = inspection_operations(body, conditions->protocol, &names);
    if (obstacle.kind)
        return match_obstructed(obstacle);
    if (conditions->protocol == PROTOCOL_MCP)
        return match_calls(conditions, body, names, is_wide, values);
    if (conditions->protocol == PROTOCOL_GIT && names.len == 0 && !is_wide)
        return SET_UP;
    struct slice decisive = SLICE("");
    enum mismatch key = mismatches[conditions->protocol];
    struct match match = { .mismatch = key };
    if (operations_match(conditions, names, is_wide, values, &decisive))
        match = match_rest(conditions, facts, is_wide);
    if (!match.culprit.key && match.mismatch == (is_wide ? MISMATCH_NONE : key))
        match.culprit = culprit_keep(body, key, 0, decisive);
    return match;
}

/* A fingerprint covers the names of variables. Their values are the sandbox's, and so outlast the request. */
static struct match recall_or_conclude(const struct rule *rule, const struct facts *facts, bool is_wide)
{
    struct inspection *body = facts->body;
    uint64_t fingerprint = rule->body.fingerprint ^ (is_wide ? 2U : 0U);
    struct conclusion conclusion;
    for (struct slice kept = buffer_slice(&body->conclusions), one;
         slice_take(&kept, sizeof conclusion, &one);) {
        memcpy(&conclusion, one.ptr, sizeof conclusion);
        if (conclusion.fingerprint == fingerprint)
            return conclusion.match;
    }
    conclusion.fingerprint = fingerprint;
    bool is_whole = HAD_MEMORY_FOR(conclusion.match = conclude(&rule->body, facts, is_wide));
    if (is_whole && conclusion.match.obstacle.kind != OBSTACLE_UNSEEN)
        buffer_add(&body->conclusions, (struct slice){ (const char *)&conclusion, sizeof conclusion });
    return conclusion.match;
}

/* Set-up traffic is free, and may have no body to show that it is MCP's. So it must not reach the host's
 * other paths. */
static bool is_mcp_endpoint(const struct rule *rule, const struct subject *subject)
{
    const struct reading *reading = &subject->reading;
    struct room room;
    bool is_endpoint =
        slice_equal(reading->path, SLICE("/mcp")) || slice_equal(reading->path, SLICE("/mcp/"));
    for (size_t i = 0; i < rule->paths.count; i++) {
        struct slice pattern =
            fill_path(&rule->paths.items[i], reading->path_steps, subject->facts->values, &room);
        is_endpoint |=
            (slice_equal(pattern, reading->path) && !slice_has(pattern, '*')) ||
            (slice_ends_with(pattern, SLICE("/mcp")) && glob_match_path(pattern, reading->path, false));
    }
    return is_endpoint;
}

struct match rule_match_body(const struct rule *rule, const struct subject *subject)
{
    const struct request *request = subject->request;
    const struct reading *reading = &subject->reading;
    struct inspection *body = subject->facts->body;
    enum protocol protocol = rule->body.protocol;
    bool is_wide = matches_widely(rule, subject),
         may_be_posted = is_wide || slice_equal(reading->method, SLICE("POST"));
    if (body->is_supposed && protocol != PROTOCOL_MCP &&
        (protocol != PROTOCOL_NONE || rule->body.form.count > 0 || rule_masks(rule)))
        return DIFFERS_IN(BODY);
    if (protocol == PROTOCOL_GIT &&
        (request->length == 0 || !may_be_posted ||
         !(git_path_is_push(reading->path) || (is_wide && git_type_is_push(request)))))
        return DIFFERS_IN(GIT_REF);
    if (protocol == PROTOCOL_MCP && !may_be_posted)
        return request->length == 0 && is_mcp_endpoint(rule, subject) &&
                       mcp_is_session_request(body, reading->method)
                   ? SET_UP
                   : DIFFERS_IN(MCP_TOOL);
    struct match match = recall_or_conclude(rule, subject->facts, is_wide);
    match.is_set_up &= protocol != PROTOCOL_MCP || is_mcp_endpoint(rule, subject);
    return match;
}
