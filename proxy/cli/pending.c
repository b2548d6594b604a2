/* pending and pending show. An agent's own lines stand behind a bar, so none can pass for keygate's. */
#include "ask.h"
#include "print.h"

#include "keygate/base/encoding.h"
#include "keygate/base/view.h"

#include <stdio.h>
#include <unistd.h>

enum { LISTED_LINES = 4, LISTED_WIDTH = 160 };

static void print_member(const char *label, const json_t *item, const char *key)
{
    if (slice_at(item, key).len > 0)
        say_text(label, slice_at(item, key));
}

static void print_block(const char *label, struct slice text, size_t lines, size_t width)
{
    for (size_t count = 0; text.len > 0 && count < lines; count++) {
        struct slice whole = text, line = slice_next(&text, '\n');
        line.len -= slice_ends_with(line, SLICE("\r"));
        struct slice shown = slice_head(line, width);
        struct buffer lead = { 0 };
        is_text(&shown, shown.len < line.len);
        buffer_printf(&lead, "  %-11s| ", count == 0 ? label : "");
        say_text(buffer_string(&lead), shown);
        buffer_free(&lead);
        if (shown.len < line.len) {
            text = slice_from(whole, shown.len);
            break;
        }
    }
    if (text.len > 0)
        say("  %-11s(%zu more bytes are not shown here)", "", text.len);
}

static void print_mail(const json_t *mail)
{
    const json_t *attachments = json_object_get(mail, "attachments");
    print_member("  subject    ", mail, "subject");
    print_member("  from       ", mail, "from");
    print_member("  thread     ", mail, "thread");
    for (size_t i = 0; i < json_array_size(attachments); i++) {
        const json_t *each = json_array_get(attachments, i);
        say("  attached   %lld bytes of %s: %s", number_at(each, "size"), text_at(each, "type"),
            text_at(each, "name"));
    }
}

static void print_brief(const json_t *item, bool is_whole)
{
    const json_t *causes = json_object_get(item, "trifecta"), *warnings = json_object_get(item, "warnings");
    struct buffer state = { 0 };
    buffer_printf(&state, "%s",
                  !text_is(item, "state", "waiting") ? text_at(item, "state")
                  : text_is(item, "kind", "ask")     ? "its client waits"
                                                     : "queued");
    if (flag_at(item, "edited"))
        buffer_add_text(&state, ", as edited");
    if (text_at(item, "expires")[0])
        buffer_printf(&state, ", expires %s", when_at(item, "expires").text);
    say("%s  %s  %s  %s (%s)", text_at(item, "id"), text_at(item, "sandbox"), text_at(item, "effect"),
        when_at(item, "created").text, buffer_string(&state));
    buffer_free(&state);
    say("  request    %s %s", text_at(item, "method"), text_at(item, "url"));
    print_member("  audience   ", item, "audience");
    print_member("  impact     ", item, "impact");
    print_mail(json_object_get(item, "mail"));
    print_block("content", slice_at(item, "content"), is_whole ? SIZE_MAX : LISTED_LINES,
                is_whole ? SIZE_MAX : LISTED_WIDTH);
    print_member("  reason     ", item, "reason");
    for (size_t i = 0; i < json_array_size(causes); i++) {
        const json_t *cause = json_array_get(causes, i);
        say("  trifecta   it read %s data %s, in request %s: %s", text_at(cause, "exposes"),
            when_at(cause, "time").text, text_at(cause, "id"), text_at(cause, "request"));
    }
    for (size_t i = 0; i < json_array_size(warnings); i++)
        say_text("  warning    ", slice_of_json(json_array_get(warnings, i)));
    print_member("  note       ", item, "note");
}

static void print_list(const struct invocation *invocation, const json_t *items)
{
    (void)invocation;
    for (size_t i = 0; i < json_array_size(items); i++) {
        print_brief(json_array_get(items, i), false);
        say("%s", "");
    }
    say("%s",
        json_array_size(items) > 0
            ? "`keygate pending show ID` has the whole request. Decide with `keygate approve ID` or `keygate reject ID`."
        : option_value(invocation, "recent") ? "Nothing has been settled lately."
                                             : "Nothing waits for a person.");
}

static void print_body(const char *label, const json_t *message, const char *how)
{
    bool is_binary = text_is(message, "body_encoding", "base64");
    if (is_binary)
        say("  %-11s(not text%s)", label, how);
    else
        print_block(label, slice_at(message, "body"), SIZE_MAX, SIZE_MAX);
    if (!is_binary && flag_at(message, "body_cut"))
        say("  %-11s(cut short%s)", "", how);
}

static void print_item(const struct invocation *invocation, const json_t *item)
{
    (void)invocation;
    const json_t *request = json_object_get(item, "request"), *response = json_object_get(item, "response");
    const json_t *headers = json_object_get(request, "headers");
    json_t *credentials = joined_whole(json_object_get(item, "credentials"));
    print_brief(item, true);
    say("  rule       %s", text_at(item, "rule")[0] ? text_at(item, "rule") : "none matches");
    say("  keys       %s", json_string_value(credentials));
    json_decref(credentials);
    if (text_at(item, "decided_by")[0])
        say("  decided    %s by %s", when_at(item, "decided").text, text_at(item, "decided_by"));
    say("%s", "");
    for (size_t i = 0; i < json_array_size(headers); i++)
        say("  %-11s| %s: %s", i == 0 ? "headers" : "", text_at(json_array_get(headers, i), "name"),
            text_at(json_array_get(headers, i), "value"));
    print_block("mail", slice_at(item, "mail_text"), SIZE_MAX, SIZE_MAX);
    print_body("body", request, "; --raw gives all of it");
    if (!json_is_object(request))
        say("  The request itself is too large to keep once it has been decided.");
    if (json_is_object(response)) {
        say("  status     %lld", number_at(response, "status"));
        print_body("response", response, "");
    }
}

static enum status run_list(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/pending", NULL,
                         option_value(invocation, "recent") ? "recent" : "pending", print_list);
}

/* As it is for a file or a pipe, and made safe for a terminal. */
static void print_bytes(struct slice bytes)
{
    if (!isatty(STDOUT_FILENO))
        fwrite(bytes.ptr, 1, bytes.len, stdout);
    while (isatty(STDOUT_FILENO) && bytes.len > 0)
        say_text("", slice_next(&bytes, '\n'));
}

static enum status run_show(const struct invocation *invocation)
{
    bool is_raw = option_value(invocation, "raw"), is_editable = option_value(invocation, "text");
    if (is_raw + is_editable + invocation->json > 1)
        return usage_error(invocation, "give only one of --text, --raw and --json");
    if (!is_raw && !is_editable)
        return ask_and_print(invocation, "/v1/pending/{}", NULL, NULL, print_item);

    json_t *reply;
    enum status status = ask(invocation, is_raw ? "/v1/pending/{}/body" : "/v1/pending/{}",
                             invocation->arguments[0], is_raw ? json_object() : NULL, &reply);
    if (status != STATUS_DONE)
        return status;
    struct buffer body = { .cap = SIZE_MAX };
    struct error error;
    bool ok =
        is_raw
            ? base64_decode(slice_at(reply, "body"), &body) || FAIL(&error, "out of memory")
            : slice_at(reply, "editable").ptr ||
                  FAIL(
                      &error,
                      "only a queued request that still waits, and whose body is up to 1 MiB of text, can be edited");
    if (ok)
        print_bytes(is_raw ? buffer_slice(&body) : slice_at(reply, "editable"));
    buffer_free(&body);
    json_decref(reply);
    return ok ? STATUS_DONE : failure(&error);
}

const struct command pending_command = {
    .name = "pending",
    .summary = "List the requests that wait for a person",
    .details = "Each has its audience, content and impact. The oldest comes first.",
    .example = "keygate pending",
    .options =
        (const struct option[]){
            { "recent", NULL, "List the last 50 that were settled instead, newest first", false }, { 0 } },
    .run = run_list,
    .is_remote = true,
};

const struct command pending_show_command = {
    .name = "pending show",
    .arguments = "ID",
    .summary = "Show the whole of a waiting request, or what came of it",
    .details = "To edit a queued request, save its --text, change that, and give it to `approve --body`.",
    .example = "keygate pending show 5f3a9c01d27be648 --text > draft.txt",
    .options =
        (const struct option[]){
            { "text", NULL, "Print only the text to edit: the body, or a mail's addresses, subject and words",
              false },
            { "raw", NULL, "Print only the body, byte for byte", false },
            { 0 },
        },
    .run = run_show,
    .is_remote = true,
};
