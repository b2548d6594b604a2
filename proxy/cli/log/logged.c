#include "logged.h"
#include "lines.h"

#include "keygate/admin/replay.h"
#include "keygate/os/notice.h"

enum { REFUSALS_LISTED = 9 };

bool logged_is_id(const char *text)
{
    return strlen(text) == sizeof(struct request_id) - 1 && slice_all(slice_of(text), ascii_is_hex);
}

void logged_describe(const json_t *line, struct buffer *out)
{
    buffer_printf(out, "%s ", text_at(line, "method"));
    logged_write_url(line, out);
}

bool logged_each(const struct invocation *invocation, const struct log_filter *filter, logged_visitor *visit,
                 void *context, struct error *shortfall, struct error *error)
{
    struct log_lines *lines = log_lines_open(invocation, filter, error);
    if (!lines)
        return false;
    if (!log_lines_know_all_files(lines, error))
        notice("warning: %s", error->text);
    if (shortfall)
        error_format(shortfall, "%s", log_lines_shortfall(lines));
    enum log_read read;
    for (struct log_line line; (read = log_lines_next(lines, &line, error)) == LOG_LINE;) {
        json_t *parsed =
            log_filter_may_pass(filter, line.text) ? view_parse(line.text, JSON_ALLOW_NUL, NULL) : NULL;
        if (parsed && log_filter_matches(filter, parsed))
            visit(context, parsed);
        json_decref(parsed);
    }
    log_lines_close(lines);
    return read == LOG_END;
}

struct search {
    const char *id;
    json_t *request;
};

static void note_line(void *context, json_t *line)
{
    struct search *search = context;
    if (text_is(line, "id", search->id) && text_is(line, "event", "request")) {
        json_decref(search->request);
        search->request = json_incref(line);
    } else if (text_is(line, "id", search->id) && text_is(line, "event", "response")) {
        json_object_set(search->request, "response", line);
    }
}

json_t *logged_find(const struct invocation *invocation, const char *id, struct error *error)
{
    struct search search = { .id = id };
    struct error shortfall;
    bool ok = logged_each(invocation, &(struct log_filter){ .id = id, .until = NEVER }, note_line, &search,
                          &shortfall, error);
    if (ok && search.request)
        return search.request;
    if (ok && shortfall.text[0])
        error_format(error, "the log has no request %s, but %s", id, shortfall.text);
    else if (ok)
        error_format(
            error,
            "the log has no request %s; `keygate log` lists them, but for those that a flood left only counted",
            id);
    json_decref(search.request);
    return NULL;
}

struct listing {
    millis since;
    const char *profile;
    json_t *lines;
};

static bool are_alike(const json_t *one, const json_t *other)
{
    static const char *const keys[] = { "profile", "method", "scheme", "host", "port", "path", "operation" };
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const json_t *a = json_object_get(one, keys[i]), *b = json_object_get(other, keys[i]);
        if ((a || b) && !json_equal(a, b))
            return false;
    }
    return true;
}

static void note_refusal(void *context, json_t *line)
{
    struct listing *listing = context;
    millis time;
    if (!text_is(line, "event", "request") || !text_is(line, "code", "no_rule") || flag_at(line, "quiet") ||
        (listing->profile && !text_is(line, "profile", listing->profile)) ||
        !time_parse(slice_at(line, "time"), &time) || time < listing->since)
        return;
    for (size_t i = json_array_size(listing->lines); i-- > 0;) {
        if (are_alike(json_array_get(listing->lines, i), line))
            json_array_remove(listing->lines, i);
    }
    json_array_insert(listing->lines, 0, line);
    json_array_remove(listing->lines, REFUSALS_LISTED);
}

json_t *logged_refusals(const struct invocation *invocation, millis since, const char *profile,
                        struct error *error)
{
    struct listing listing = { since, profile, json_array() };
    struct log_filter filter = { .decision = "deny", .since = since, .until = NEVER };
    if (logged_each(invocation, &filter, note_refusal, &listing, NULL, error))
        return listing.lines;
    json_decref(listing.lines);
    return NULL;
}
