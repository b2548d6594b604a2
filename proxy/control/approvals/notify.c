/*
 * What a notification says. Slack reads markup and mentions in `text`, so that holds only keygate's words and
 * names. The agent's words go in a block of plain text, and the request's content goes nowhere.
 */
#include "notify_internal.h"

#include "keygate/base/encoding.h"
#include "keygate/control/inbox.h"
#include "keygate/os/clock.h"
#include "keygate/os/node.h"

enum { TOLD_EACH_MINUTE = 20, ALARMS_POSTED_MAX = 16, SHOWN_MAX = 300 };

struct alarm {
    struct control_task control_task;
    const char *code;
};

/*
 * Limits notifications in a minute, so that one sandbox cannot drown the rest. Sets `*is_last` for the last
 * that is allowed.
 */
static bool may_tell(const struct control *control, struct notification_count *telling, bool *is_last)
{
    millis now = clock_steady();
    if (now >= telling->until)
        *telling = (struct notification_count){ .until = now + MINUTE };
    if (!control->state.policy->settings.notify.url || telling->count >= TOLD_EACH_MINUTE)
        return false;
    *is_last = ++telling->count == TOLD_EACH_MINUTE;
    return true;
}

static json_t *view_safely(const struct control *control, const struct item *item, struct slice text)
{
    struct buffer masked = { .sensitive = true }, safe = { 0 };
    buffer_add(&masked, text);
    state_mask_keys(&control->state, item->sandbox->record.owner, masked.data, masked.len);
    minted_mask_in(masked.data, masked.len);
    shapes_mask(&control->state.policy->shapes, masked.data, masked.len);
    terminal_escape(slice_head(buffer_slice(&masked), SHOWN_MAX), &safe);
    if (text.len > SHOWN_MAX)
        buffer_printf(&safe, "... (%zu more bytes)", text.len - SHOWN_MAX);
    json_t *view = view_text(buffer_slice(&safe));
    buffer_free(&masked);
    buffer_free(&safe);
    return view;
}

/* Slack's own escapes. A word joiner keeps other chat programs from seeing a mention. */
static void add_for_chat(struct slice text, struct buffer *out)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        bool starts_word = i == 0 || !ascii_is_alnum(text.ptr[i - 1]);
        if (c == '&' || c == '<' || c == '>')
            buffer_add_text(out, c == '&' ? "&amp;" : c == '<' ? "&lt;" : "&gt;");
        else if (c == '@' && starts_word)
            buffer_add_text(out, "@\xe2\x81\xa0");
        else
            buffer_add_byte(out, c);
    }
}

static json_t *view_details(const json_t *facts)
{
    static const char *const lines[][2] = { { "", "request" },
                                            { "To: ", "audience" },
                                            { "Impact: ", "impact" } };
    struct buffer text = { 0 };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        buffer_printf(&text, "%s%s", i > 0 ? "\n" : "", lines[i][0]);
        add_for_chat(slice_at(facts, lines[i][1]), &text);
    }
    enum { SLACK_TEXT_MAX = 2900 };
    if (text.len > SLACK_TEXT_MAX) {
        buffer_truncate(&text, SLACK_TEXT_MAX);
        buffer_add_text(&text, "... (cut short)");
    }
    json_t *block = json_pack("{ss s{ss so sb}}", "type", "section", "text", "type", "plain_text", "text",
                              view_text(buffer_slice(&text)), "emoji", false);
    buffer_free(&text);
    return block;
}

static json_t *view_link(const struct state *state, const char *page, const char *id)
{
    return state->console.port != 0 ? json_sprintf("%s/#/%s%s", console_url(state).text, page, id)
                                    : json_null();
}

/* Takes over `facts` and `details`, which may be NULL. */
static json_t *view_message(struct buffer *headline, const char *command, bool is_last, json_t *facts,
                            json_t *details)
{
    if (slice_at(facts, "url").ptr)
        buffer_printf(headline, " <%s|Open the console>", slice_at(facts, "url").ptr);
    else
        buffer_printf(headline, " See `keygate %s %s`.", command, slice_at(facts, "id").ptr);
    if (is_last)
        buffer_add_text(headline, " For a minute, no more like this are sent for that sandbox.");
    const char *text = buffer_string(headline);
    json_t *message =
        json_pack("{ss s[{ss s{ss ss sb}} o*] so}", "text", text, "blocks", "type", "section", "text", "type",
                  "mrkdwn", "text", text, "verbatim", true, details, "keygate", facts);
    buffer_free(headline);
    return message;
}

void notify_of_item(struct control *control, const struct item *item)
{
    const char *id = item->record.id.text, *name = item->sandbox->record.name;
    bool is_last;
    if (!may_tell(control, &item->sandbox->notifications.of_items, &is_last))
        return;
    json_t *summary = inbox_read_part(control, id, PART_SUMMARY);
    json_t *facts = json_pack("{ss ss ss ss sO? sO? so so so so}", "event", "pending", "id", id, "kind",
                              item->record.is_queued ? "queue" : "ask", "sandbox", name, "rule",
                              json_object_get(summary, "rule"), "effect", json_object_get(summary, "effect"),
                              "request", view_safely(control, item, slice_at(summary, "subject")), "audience",
                              view_safely(control, item, slice_at(summary, "audience")), "impact",
                              view_safely(control, item, slice_at(summary, "impact")), "url",
                              view_link(&control->state, "pending/", id));
    struct buffer headline = { 0 };
    buffer_printf(&headline, "Sandbox `%s` has a request that waits for approval (%.*s).", name,
                  SLICE_ARG(slice_at(summary, "effect")));
    notify_enqueue(control, view_message(&headline, "pending show", is_last, facts, view_details(facts)),
                   item->record.id, true);
    json_decref(summary);
}

static void run_alarm(struct control *control, struct control_task *control_task)
{
    const char *code = CONTAINER_OF(control_task, struct alarm, control_task)->code,
               *name = control_task->sandbox->record.name;
    bool is_last;
    control_task->sandbox->notifications.alarms_posted--;
    if (may_tell(control, &control_task->sandbox->notifications.of_alarms, &is_last)) {
        json_t *facts =
            json_pack("{ss ss ss ss so}", "event", "alarm", "id", control_task->id.text, "sandbox", name,
                      "code", code, "url", view_link(&control->state, "traffic", ""));
        struct buffer headline = { 0 };
        buffer_printf(&headline, "Alarm for sandbox `%s`: `%s`.", name, code);
        notify_enqueue(control, view_message(&headline, "log --id", is_last, facts, NULL), control_task->id,
                       false);
    }
    control_task_release(control_task);
}

void notify_of_alarm(struct state *state, struct sandbox *sandbox, struct request_id id, const char *code)
{
    if (!state->policy->settings.notify.url || sandbox == state->own ||
        sandbox->notifications.alarms_posted >= ALARMS_POSTED_MAX)
        return;
    struct alarm *alarm = control_task_new(sizeof *alarm, run_alarm, sandbox);
    if (!alarm)
        return;
    alarm->control_task.id = id;
    alarm->code = code;
    sandbox->notifications.alarms_posted++;
    task_queues_post(&state->task_queues, QUEUE_CONTROL_TASKS, &alarm->control_task);
    control_task_release(&alarm->control_task);
}

void notify_of_server_alarm(struct control *control, struct request_id id, const char *code,
                            const char *detail)
{
    bool is_last;
    if (!may_tell(control, &control->told_of_alarms, &is_last))
        return;
    json_t *facts = json_pack("{ss ss ss ss so so}", "event", "alarm", "id", id.text, "node",
                              node_name().text, "code", code, "detail", view_text(slice_of(detail)), "url",
                              view_link(&control->state, "traffic", ""));
    struct buffer headline = { 0 };
    buffer_printf(&headline, "Alarm on node `%s`: `%s`: ", node_name().text, code);
    add_for_chat(slice_of(detail), &headline);
    buffer_add_byte(&headline, '.');
    notify_enqueue(control, view_message(&headline, "log --id", false, facts, NULL), id, false);
}
