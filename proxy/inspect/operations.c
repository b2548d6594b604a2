#include "keygate/inspect/operations.h"

#include "keygate/inspect/git.h"
#include "keygate/inspect/graphql.h"
#include "keygate/inspect/mail.h"
#include "keygate/inspect/mcp.h"

enum { OPERATIONS_MAX = 50000, NAME_LEN_MAX = 4096 };

static const struct {
    const char *name;
    struct obstacle (*read)(struct inspection *inspection, struct operations *operations);
} protocols[PROTOCOLS] = {
    [PROTOCOL_GIT] = { "git", git_read_push },
    [PROTOCOL_GRAPHQL] = { "graphql", graphql_read_request },
    [PROTOCOL_MCP] = { "mcp", mcp_read_request },
    [PROTOCOL_MAIL] = { "mail", mail_read_request },
};

const char *protocol_name(enum protocol protocol)
{
    return protocols[protocol].name;
}

struct obstacle operations_add(struct operations *operations, struct slice prefix, struct slice name)
{
    if (name.len > NAME_LEN_MAX || slice_has(name, '\0'))
        return OBSTACLE(UNREADABLE, "a name in the body is too long, or holds NUL");
    buffer_add(&operations->names, prefix);
    buffer_add(&operations->names, name);
    buffer_add_byte(&operations->names, '\0');
    return operations->names.failed || ++operations->count > OPERATIONS_MAX
               ? OBSTACLE(UNREADABLE, "the request does too many things at once")
               : NO_OBSTACLE;
}

struct obstacle inspection_operations(struct inspection *inspection, enum protocol protocol,
                                      struct slice *names)
{
    struct operations *operations = &inspection->operations[protocol];
    if (!operations->is_read) {
        operations->obstacle = protocols[protocol].read(inspection, operations);
        operations->is_read = true;
    }
    if (operations->obstacle.kind) {
        buffer_free(&operations->names);
        operations->count = 0;
    }
    *names = buffer_slice(&operations->names);
    return operations->obstacle;
}

enum protocol inspection_protocol(const struct inspection *inspection, struct slice *names)
{
    for (enum protocol each = PROTOCOL_GIT; each < PROTOCOL_MAIL; each++) {
        const struct operations *operations = &inspection->operations[each];
        *names = buffer_slice(&operations->names);
        if (operations->is_read && !operations->obstacle.kind && (names->len > 0 || each == PROTOCOL_GIT))
            return each;
    }
    return PROTOCOL_NONE;
}
