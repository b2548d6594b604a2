#include "cli/print.h"
#include "source.h"

#include "keygate/admin/views.h"
#include "keygate/audit/verify.h"

#include <inttypes.h>

static void print_as_json(const struct verification *found)
{
    static const char *const results[] = {
        [LOG_INTACT] = "intact", [LOG_EDITED] = "edited",  [LOG_REMOVED] = "removed",
        [LOG_MOVED] = "moved",   [LOG_TAIL_LOST] = "lost",
    };
    json_t *report =
        json_pack("{sb ss sI sI}", "ok", found->result == LOG_INTACT, "result", results[found->result],
                  "first_seq", (json_int_t)found->first_seq, "last_seq", (json_int_t)found->last_seq);
    if (found->result != LOG_INTACT)
        json_object_update_new(report, json_pack("{so sI so}", "file", view_text(slice_of(found->file.text)),
                                                 "line", (json_int_t)found->line, "detail",
                                                 view_text(slice_of(found->account.text))));
    print_json(report);
    json_decref(report);
}

static void print_as_text(const struct verification *found)
{
    if (found->result != LOG_INTACT) {
        say("%s:%" PRIu64 ": %s", found->file.text, found->line, found->account.text);
        return;
    }
    say("The log is intact. Lines checked: %" PRIu64 ".",
        found->first_seq ? found->last_seq - found->first_seq + 1 : 0);
    if (found->first_seq > 1)
        say("It starts at seq %" PRIu64 "; the rotated files before that are gone.", found->first_seq);
}

static enum status run(const struct invocation *invocation)
{
    struct log_source source;
    struct verification found;
    struct error error;
    bool read = log_source_find(invocation, &source, &error) &&
                log_verify(source.path.text, &source.key, &source.checkpoint, &found, &error);
    explicit_bzero(&source.key, sizeof source.key);
    if (!read)
        return failure(&error);
    if (invocation->json)
        print_as_json(&found);
    else
        print_as_text(&found);
    return found.result == LOG_INTACT ? STATUS_DONE : STATUS_FAILED;
}

const struct command log_verify_command = {
    .name = "log verify",
    .summary = "Check that the audit log is unaltered",
    .details = "It names the first line that was edited, removed or moved, or a lost tail, and then exits 1.",
    .example = "keygate log verify",
    .options = (const struct option[]){ LOG_FILE_OPTION, { 0 } },
    .run = run,
};
