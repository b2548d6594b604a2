#include "operation_patterns.h"

#include "keygate/inspect/operations.h"

void loader_add_operation(struct loader *loader, enum protocol protocol, struct slice pattern,
                          struct strings *patterns)
{
    struct body_summary *body = &policy_loader(loader)->rule->body;
    if (body->protocol != PROTOCOL_NONE && body->protocol != protocol)
        LOADER_ERROR(loader, "a rule takes only one of 'git_ref', 'graphql', 'mcp_tool' and 'mail_to'");
    else if (slice_has(pattern, ' '))
        LOADER_ERROR(loader, "'%.*s' has a space; separate patterns with commas", SLICE_ARG(pattern));
    body->protocol = protocol;
    read_pattern(loader, pattern, patterns);
}

struct match operations_conclude(enum mismatch id, operation_test *is_listed, const void *data,
                                 const struct rule *rule, const struct facts *facts, bool is_wide)
{
    struct slice names, name = SLICE("");
    struct obstacle obstacle = inspection_operations(facts->body, rule->body.protocol, &names);
    if (obstacle.kind)
        return match_obstructed(obstacle);
    bool holds = names.len > 0 && !is_wide;
    while (names.len > 0 && holds != is_wide) {
        name = slice_next(&names, '\0');
        holds = is_listed(data, name, is_wide, facts->values);
    }
    struct match match = { .mismatch = holds ? MISMATCH_NONE : id };
    if (holds == is_wide)
        match.culprit = culprit_keep(facts->body, id, 0, name);
    return match;
}

void operation_write_cause(const char *noun, struct slice name, struct buffer *out)
{
    if (name.len > 0)
        buffer_printf(out, "the %s '%.*s'", noun, SLICE_ARG(name));
    else
        buffer_printf(out, "its %s", noun);
}
