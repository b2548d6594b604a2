#include "cli/ask.h"
#include "cli/print.h"

#include "keygate/os/notice.h"

/* They are stored as they end, and so are nearly in order of starting already. */
static void add_in_order(json_t *entries, json_t *entry)
{
    size_t at = json_array_size(entries);
    while (at > 0 && strcmp(text_at(json_array_get(entries, at - 1), "startedDateTime"),
                            text_at(entry, "startedDateTime")) > 0)
        at--;
    json_array_insert(entries, at, entry);
}

static enum status read_entries(const struct invocation *invocation, json_t *entries, long long *dropped)
{
    for (json_t *input = json_object(), *page; input;) {
        enum status status = ask(invocation, "/v1/sandboxes/{}/har", invocation->arguments[0], input, &page);
        if (status != STATUS_DONE)
            return status;
        const json_t *more = json_object_get(page, "entries");
        for (size_t i = 0; i < json_array_size(more); i++)
            add_in_order(entries, json_array_get(more, i));
        *dropped = number_at(page, "dropped");
        input = text_at(page, "after")[0] ? json_pack("{ss}", "after", text_at(page, "after")) : NULL;
        json_decref(page);
    }
    return STATUS_DONE;
}

static enum status run(const struct invocation *invocation)
{
    json_t *entries = json_array();
    long long dropped = 0;
    enum status status = read_entries(invocation, entries, &dropped);
    json_t *comment =
        dropped > 0
            ? json_sprintf("%lld requests are missing, for want of room or because they are old.", dropped)
            : NULL;
    if (comment)
        notice("warning: %s", json_string_value(comment));
    else if (status == STATUS_DONE && json_array_size(entries) == 0)
        notice("nothing is recorded; a profile keeps only blocked requests, unless it has 'record = yes'");
    json_t *har = json_pack("{s{ss s{ss ss} so so*}}", "log", "version", "1.2", "creator", "name", "keygate",
                            "version", KEYGATE_VERSION, "entries", entries, "comment", comment);
    if (status == STATUS_DONE)
        print_json(har);
    json_decref(har);
    return status;
}

const struct command har_command = {
    .name = "har",
    .arguments = "SANDBOX",
    .summary = "Print a sandbox's recorded traffic as HAR 1.2",
    .details =
        "The profile's `record` says which requests are kept. Keys, placeholders and cookies are masked, but bodies\n"
        "are there, so treat the file as private. A rule's `mock_har` replays it.",
    .example = "keygate har agent > run.har",
    .run = run,
    .is_remote = true,
};
