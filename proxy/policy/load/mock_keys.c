/* Reading a rule's `mock_status`, `mock_body` and `mock_har`. */
#include "loader.h"

#include "keygate/os/file.h"
#include "keygate/policy/replay.h"

#include <stdlib.h>

enum { MOCK_BODY_MAX = 32 * 1024 * 1024, HAR_MAX = 512 * 1024 * 1024 };

void read_mock_status(struct loader *loader, struct slice value, void *field)
{
    uint64_t status;
    if (slice_to_number(value, 599, &status) && status >= 200)
        ((struct mock *)field)->status = (int)status;
    else
        LOADER_ERROR(loader, "'%.*s' is not a status from 200 to 599", SLICE_ARG(value));
}

void read_mock_body(struct loader *loader, struct slice value, void *field)
{
    struct buffer content = { .cap = MOCK_BODY_MAX };
    if (slice_skip_nocase(&value, SLICE("file:")) && loader_read_named_file(loader, value, &content))
        value = buffer_slice(&content);
    const char *kept = arena_string(loader->arena, value);
    ((struct mock *)field)->body = (struct slice){ kept, loader->arena->failed ? 0 : value.len };
    buffer_free(&content);
}

void read_mock_har(struct loader *loader, struct slice value, void *field)
{
    struct buffer content = { .cap = HAR_MAX };
    struct replay *replay = arena_alloc(loader->arena, sizeof *replay);
    struct error error;
    slice_skip_nocase(&value, SLICE("file:"));
    if (replay && loader_read_named_file(loader, value, &content) &&
        !replay_read(buffer_slice(&content), loader->arena, replay, &error))
        LOADER_ERROR(loader, "%.*s is not a HAR file: %s", SLICE_ARG(value), error.text);
    ((struct mock *)field)->replay = replay;
    buffer_free(&content);
}

void check_mock(struct loader *loader, const struct rule *rule)
{
    const struct mock *mock = &rule->mock;
    bool is_written = mock->status != 0 || mock->body.ptr;
    if (mock->replay && is_written)
        LOADER_ERROR(
            loader,
            "'mock_har' gives the status and the body, so it cannot go with 'mock_status' or 'mock_body'");
    if ((mock->replay || is_written) && (rule->action == DECISION_DENY || rule->action == DECISION_TUNNEL))
        LOADER_ERROR(loader,
                     "a %s rule is never mocked, so it takes no 'mock_status', 'mock_body' or 'mock_har'",
                     decision_name(rule->action));
    if ((mock->status == 204 || mock->status == 304) && mock->body.len > 0)
        LOADER_ERROR(loader, "a response with status %d has no body", mock->status);
    if (!mock->replay && !is_written)
        return;
    bool may_be_forgotten = rule->action == DECISION_ALLOW && !rule->service;
    if (may_be_forgotten && !ini_find(loader->section, SLICE("action")))
        diagnostics_warn(
            loader->diagnostics, loader->at,
            "rule '%s' really sends its requests, unless a profile mocks their effect; write 'action = mock', or 'action = allow' if that is meant",
            rule->name);
}
