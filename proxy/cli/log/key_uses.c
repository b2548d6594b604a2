#include "key_uses.h"
#include "cli/print.h"
#include "logged.h"

#include "keygate/os/notice.h"

enum { ROWS_MAX = 10000, ROWS_PRINTED = 50 };

struct uses {
    struct log_filter filter;
    json_t *rows; /* by what they have in common, in the order of their first use */
    long long unlisted;
};

/* A `response` line names keys only if one was replaced after its `request` line was written. */
static bool tells_of_use(const struct log_filter *filter, const json_t *line)
{
    if (text_is(line, "event", "response"))
        return filter->key_version != 0;
    return text_is(line, "event", "request") &&
           (text_is(line, "decision", "allow") || text_is(line, "decision", "log"));
}

static json_t *row_for(const struct log_filter *filter, const json_t *line)
{
    static const char *const shared[] = {
        "sandbox", "sandbox_id", "owner", "method", "host", "rule", "policy"
    };
    bool is_certain = filter->key_version != 0 && logged_key_version(line, filter->credential) != 0;
    json_t *row = json_pack("{ss sb}", "credential", filter->credential, "certain", is_certain);
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        json_t *value = json_object_get(line, shared[i]);
        json_object_set(row, shared[i], value ? value : json_null());
    }
    return row;
}

static void note_use(void *context, json_t *line)
{
    struct uses *uses = context;
    if (!tells_of_use(&uses->filter, line))
        return;
    struct buffer key = { 0 };
    json_t *fresh = row_for(&uses->filter, line);
    view_dump(fresh, JSON_COMPACT | JSON_ENSURE_ASCII, &key);
    if (!json_object_get(uses->rows, buffer_string(&key)) && json_object_size(uses->rows) < ROWS_MAX) {
        json_object_set_new(fresh, "first", json_string(text_at(line, "time")));
        json_object_set(uses->rows, buffer_string(&key), fresh);
    }
    json_t *row = json_object_get(uses->rows, buffer_string(&key));
    json_object_update_new(row, json_pack("{sI ss ss ss}", "count", number_at(row, "count") + 1, "last",
                                          text_at(line, "time"), "last_id", text_at(line, "id"), "last_path",
                                          text_at(line, "path")));
    uses->unlisted += !row;
    json_decref(fresh);
    buffer_free(&key);
}

void key_uses_find(const struct invocation *invocation, json_t *reply)
{
    const json_t *copies = json_object_get(reply, "stored_as");
    struct uses uses = { .rows = json_object() };
    struct error error, shortfall = { "" };
    bool ok = !invocation->home.remote || option_value(invocation, "file") ||
              FAIL(&error, "run this on the server, give copies of the log with --file, or use the console");
    for (size_t i = 0; ok && i < json_array_size(copies); i++) {
        const json_t *copy = json_array_get(copies, i);
        uses.filter = (struct log_filter){ .sandbox = slice_at(reply, "sandbox").ptr,
                                           .owner = slice_at(copy, "owner").ptr,
                                           .credential = text_at(copy, "credential"),
                                           .key_version = (uint64_t)number_at(copy, "version"),
                                           .until = NEVER };
        ok = logged_each(invocation, &uses.filter, note_use, &uses, &shortfall, &error);
    }
    if (copies && !ok)
        notice("warning: the log was not searched in full for the key's uses: %s", error.text);
    if (copies && (ok || json_object_size(uses.rows) > 0)) {
        json_t *rows = json_array();
        for (void *each = json_object_iter(uses.rows); each; each = json_object_iter_next(uses.rows, each))
            json_array_append(rows, json_object_iter_value(each));
        json_object_set_new(reply, "uses", rows);
        json_object_set_new(reply, "uses_unlisted", json_integer(uses.unlisted));
        if (shortfall.text[0])
            json_object_set_new(reply, "uses_shortfall", view_text(slice_of(shortfall.text)));
    }
    json_decref(uses.rows);
}

static json_t *cells_for(const json_t *row)
{
    const char *sandbox = text_at(row, "sandbox"), *rule = text_at(row, "rule");
    long long id = number_at(row, "sandbox_id");
    return json_pack(
        "[s o o s s s o]", sandbox[0] ? sandbox : "(keygate)",
        id ? json_sprintf("%lld", id) : json_string("-"),
        json_sprintf("%lld%s", number_at(row, "count"), flag_at(row, "certain") ? "" : "?"),
        text_at(row, "first"), text_at(row, "last"), rule[0] ? rule : "-",
        json_sprintf("%s %s%s", text_at(row, "method"), text_at(row, "host"), text_at(row, "last_path")));
}

void key_uses_print(const struct invocation *invocation, const json_t *reply)
{
    bool has_copies = option_value(invocation, "file") != NULL;
    if (json_object_get(reply, "uses_shortfall"))
        say("Some of its uses may be missing: %s.", text_at(reply, "uses_shortfall"));
    const json_t *rows = json_object_get(reply, "uses");
    if (rows && json_array_size(rows) == 0)
        say("%s no request that used it.", has_copies ? "These files have" : "This node's log has");
    if (json_array_size(rows) == 0)
        return;
    json_t *table =
        json_pack("[[s s s s s s s]]", "SANDBOX", "ID", "REQUESTS", "FIRST", "LAST", "RULE", "LAST REQUEST");
    long long left_out = number_at(reply, "uses_unlisted");
    bool has_doubt = false;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (i < ROWS_PRINTED)
            json_array_append_new(table, cells_for(row));
        else
            left_out += number_at(row, "count");
        has_doubt |= i < ROWS_PRINTED && !flag_at(row, "certain");
    }
    say("Its uses, by %s:", has_copies ? "these files" : "this node's log");
    print_table(table);
    if (has_doubt)
        say("A ? marks requests that used this key or another of the credential's; the log does not say which.");
    if (left_out > 0)
        say("Requests left out here: %lld. Add --json for up to %d rows.", left_out, ROWS_MAX);
}
