#include "keygate/admin/learn.h"

#include "keygate/admin/views.h"
#include "keygate/base/encoding.h"
#include "keygate/inspect/graphql.h"
#include "keygate/inspect/operations.h"
#include "keygate/policy/decide.h"
#include "keygate/policy/variables.h"

enum { NAME_HOST_MAX = 36, NAME_METHOD_MAX = 10 };

static enum lesson classify(const json_t *line)
{
    if (!text_is(line, "event", "request") || !slice_at(line, "path").ptr || !slice_at(line, "profile").ptr ||
        text_is(line, "host", INTERNAL_HOST) || flag_at(line, "quiet"))
        return LESSON_NONE;
    bool has_rule = slice_at(line, "rule").ptr != NULL;
    bool wants_socket = text_is(line, "code", "denied") && flag_at(line, "websocket");
    if (!has_rule && (text_is(line, "decision", "log") || text_is(line, "code", "no_rule") ||
                      (text_is(line, "decision", "allow") && slice_at(line, "approval").ptr) ||
                      text_is(line, "code", "credential_not_allowed") || wants_socket))
        return LESSON_LEARNED;
    return text_is(line, "code", "denied") || text_is(line, "code", "above_ceiling") ? LESSON_DENIED
                                                                                     : LESSON_NONE;
}

static bool is_method_character(char c)
{
    return ascii_is_letter(c) || c == '-';
}

static bool is_operation_character(char c)
{
    return percent_is_unreserved(c) || ascii_is_one_of(c, "/:+@");
}

/* It is written afresh from the parsed name, which can hold no wildcard. */
static bool write_host(const json_t *line, struct buffer *out)
{
    struct slice name = slice_at(line, "host");
    json_int_t port = json_integer_value(json_object_get(line, "port"));
    struct origin origin = { .port = (uint16_t)port, .tls = text_is(line, "scheme", "https") };
    struct ip ip;
    if (ip_parse(name, &ip))
        host_from_ip(&ip, &origin.host);
    else if (!host_parse(name, &origin.host))
        return false;
    buffer_add_text(out, origin.tls ? "" : "http://");
    origin_write_authority(&origin, out);
    return port > 0 && port <= UINT16_MAX && !out->failed;
}

/* Lists are objects until the end, so that each item is there once. */
static void add_item(json_t *rule, const char *key, struct slice item)
{
    if (!json_object_get(rule, key))
        json_object_set_new(rule, key, json_object());
    view_set(json_object_get(rule, key), item, json_true());
}

static const char *key_for_operations(const json_t *line)
{
    return text_is(line, "protocol", "git")       ? "git_ref"
           : text_is(line, "protocol", "graphql") ? "graphql"
           : text_is(line, "protocol", "mcp")     ? "mcp_tool"
                                                  : NULL;
}

/* A saved log may have been edited. */
static bool has_its_protocols_form(const json_t *line, struct slice name)
{
    if (text_is(line, "protocol", "git"))
        return slice_starts_with(name, SLICE("refs/")) ||
               (slice_skip(&name, GIT_DELETE_PREFIX) && slice_starts_with(name, SLICE("refs/")));
    if (!text_is(line, "protocol", "graphql"))
        return true;
    return (slice_skip(&name, SLICE("query:")) || slice_skip(&name, SLICE("mutation:")) ||
            slice_skip(&name, SLICE("subscription:"))) &&
           name.len > 0 && slice_all(name, graphql_is_pattern_character);
}

/* git's probe and an MCP client's response pass with any rule for refs or tools, and give nothing to narrow
 * one by. */
static bool are_operations_spellable(const json_t *line, bool *is_set_up)
{
    const json_t *names = json_object_get(line, "operation");
    /* A rule that allows a WebSocket can have no body conditions. */
    bool ok = !flag_at(line, "operation_cut") && !(flag_at(line, "websocket") && json_array_size(names) > 0);
    *is_set_up = key_for_operations(line) != NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct slice name = slice_of_json(json_array_get(names, i));
        ok &= name.len > 0 && slice_all(name, is_operation_character) && has_its_protocols_form(line, name);
        *is_set_up &= slice_equal(name, MCP_METHOD_PREFIX);
    }
    return ok;
}

static void add_operations(json_t *rule, const json_t *line)
{
    const json_t *names = json_object_get(line, "operation");
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct slice name = slice_of_json(json_array_get(names, i));
        if (text_is(line, "protocol", "git") && slice_skip(&name, GIT_DELETE_PREFIX))
            add_item(rule, "git_delete", SLICE("yes"));
        if (!text_is(line, "protocol", "mcp") || !slice_skip(&name, MCP_METHOD_PREFIX))
            add_item(rule, key_for_operations(line), name);
        else if (name.len > 0)
            add_item(rule, "rpc_method", name);
    }
}

/* Requests share a rule only if they differ in nothing but their paths, or on one path in nothing but
 * operations. */
static json_t *rule_for(json_t *rules, const json_t *line, struct slice host, struct slice path)
{
    struct slice first = slice_of_json(json_array_get(json_object_get(line, "operation"), 0));
    bool has_prefix =
        slice_starts_with(first, GIT_DELETE_PREFIX) || slice_starts_with(first, MCP_METHOD_PREFIX);
    bool had_placeholder =
        text_is(line, "code", "credential_not_allowed") || slice_at(line, "placeholder_of").ptr;
    struct buffer key = { 0 };
    buffer_printf(&key, "%.*s ", SLICE_ARG(slice_at(line, "profile")));
    buffer_printf(
        &key, "%.*s %.*s %.*s %d%d%d %.*s %.*s", SLICE_ARG(host), SLICE_ARG(slice_at(line, "method")),
        SLICE_ARG(slice_at(line, "method_override")), flag_at(line, "websocket"), had_placeholder, has_prefix,
        SLICE_ARG(slice_at(line, "protocol")), SLICE_ARG(key_for_operations(line) ? path : SLICE("")));
    if (!json_object_get(rules, buffer_string(&key)))
        json_object_set_new(
            rules, buffer_string(&key),
            json_pack("{ss si sb}", "name", "", "requests", 0, "had_placeholder", had_placeholder));
    json_t *rule = json_object_get(rules, buffer_string(&key));
    buffer_free(&key);
    return rule;
}

static void add_request(json_t *rules, const json_t *line, struct slice host)
{
    struct buffer path = { 0 };
    learn_path_pattern(slice_at(line, "path"), &path);
    json_t *rule = rule_for(rules, line, host, buffer_slice(&path)),
           *requests = json_object_get(rule, "requests");
    json_integer_set(requests, json_integer_value(requests) + 1);
    add_item(rule, "profiles", slice_at(line, "profile"));
    add_item(rule, "host", host);
    add_item(rule, "method", slice_at(line, "method"));
    if (slice_at(line, "method_override").len > 0)
        add_item(rule, "method", slice_at(line, "method_override"));
    add_item(rule, "path", buffer_slice(&path));
    add_operations(rule, line);
    if (flag_at(line, "websocket"))
        add_item(rule, "websocket", SLICE("yes"));
    buffer_free(&path);
}

enum lesson learn_from(json_t *rules, const json_t *line, const struct policy *policy)
{
    enum lesson lesson = classify(line);
    if (lesson == LESSON_LEARNED && policy &&
        profile_needs_values(policy_profile(policy, slice_at(line, "profile").ptr)))
        return LESSON_NEEDS_VALUES;
    struct buffer host = { 0 };
    bool is_set_up = false;
    if (lesson == LESSON_LEARNED &&
        !(write_host(line, &host) && slice_at(line, "method").len > 0 &&
          slice_all(slice_at(line, "method"), is_method_character) &&
          slice_all(slice_at(line, "method_override"), is_method_character) &&
          name_is_valid(slice_at(line, "profile")) && slice_starts_with(slice_at(line, "path"), SLICE("/")) &&
          !flag_at(line, "path_cut") && are_operations_spellable(line, &is_set_up)))
        lesson = LESSON_UNSPELLABLE;
    if (lesson == LESSON_LEARNED && !is_set_up)
        add_request(rules, line, buffer_slice(&host));
    buffer_free(&host);
    return lesson;
}

static json_t *list_of(json_t *set)
{
    json_t *list = json_array();
    for (void *each = json_object_iter(set); each; each = json_object_iter_next(set, each))
        json_array_append_new(list, json_string(json_object_iter_key(each)));
    return list;
}

static void name_rule(json_t *rule, json_t *taken, const struct policy *policy)
{
    struct slice host = slice_of_json(json_array_get(json_object_get(rule, "host"), 0));
    struct slice method = slice_of_json(json_array_get(json_object_get(rule, "method"), 0));
    struct buffer name = { 0 };
    slice_skip(&host, SLICE("http://"));
    buffer_printf(&name, "learned-%.*s-%.*s", SLICE_ARG(slice_head(host, NAME_HOST_MAX)),
                  SLICE_ARG(slice_head(method, NAME_METHOD_MAX)));
    for (size_t i = 0; i < name.len; i++)
        name.data[i] =
            (char)(ascii_is_alnum(name.data[i]) || name.data[i] == '.' ? ascii_lower(name.data[i]) : '-');
    for (size_t len = name.len, number = 2;
         !name.failed && (json_object_get(taken, buffer_string(&name)) ||
                          (policy && policy_rule(policy, buffer_string(&name))));
         number++) {
        buffer_truncate(&name, len);
        buffer_printf(&name, "-%zu", number);
    }
    json_object_set_new(taken, buffer_string(&name), json_true());
    json_string_set(json_object_get(rule, "name"), buffer_string(&name));
    buffer_free(&name);
}

json_t *learn_finish(json_t *rules, const struct policy *policy)
{
    json_t *finished = json_array(), *taken = json_object();
    for (void *each = json_object_iter(rules); each; each = json_object_iter_next(rules, each)) {
        json_t *rule = json_object_iter_value(each);
        for (void *member = json_object_iter(rule); member; member = json_object_iter_next(rule, member)) {
            if (json_is_object(json_object_iter_value(member)))
                json_object_iter_set_new(rule, member, list_of(json_object_iter_value(member)));
        }
        name_rule(rule, taken, policy);
        json_array_append(finished, rule);
    }
    json_decref(taken);
    return finished;
}
