#include "log_scan.h"
#include "log_filter.h"

#include "keygate/audit/reader.h"
#include "keygate/os/notice.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

enum { FOLLOW_POLL_MS = 100 };

static void offer(struct log_filter *filter, const struct log_line *line, log_visitor *visit, void *context)
{
    json_t *parsed = view_parse(line->text, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(parsed))
        notice("warning: %s:%" PRIu64 " is not a log line; run `keygate log verify`", line->file,
               line->number);
    else if (log_filter_passes(filter, parsed))
        visit(context, parsed, line->text);
    json_decref(parsed);
}

static bool scan(const struct invocation *invocation, struct log_filter *filter, log_visitor *visit,
                 void *context, struct error *error)
{
    /* A saved log is read with no store, as in CI. */
    const char *saved = option_value(invocation, "file");
    struct log_source source = { .path = file_path_join("", saved ? saved : "") };
    bool is_found = saved ? file_exists(saved) || FAIL_ERRNO(error, "cannot read %s", saved)
                          : log_source_find(invocation, &source, error);
    struct log_reader *reader = is_found ? log_reader_open(source.path.text, error) : NULL;
    explicit_bzero(&source.key, sizeof source.key);
    enum log_read read = reader ? LOG_LINE : LOG_FAILED;
    while (read != LOG_FAILED && !ferror(stdout)) {
        struct log_line line;
        read = log_reader_next(reader, &line, error);
        if (read == LOG_LINE)
            offer(filter, &line, visit, context);
        else if (option_value(invocation, "follow") && fflush(stdout) == 0)
            poll(NULL, 0, FOLLOW_POLL_MS);
        else
            break;
    }
    log_reader_close(reader);
    return read != LOG_FAILED;
}

enum status log_scan(const struct invocation *invocation, log_visitor *visit, void *context)
{
    struct log_filter filter;
    struct error error;
    enum status status = !log_filter_parse(invocation, &filter, &error)
                             ? usage_error(invocation, "%s", error.text)
                         : scan(invocation, &filter, visit, context, &error) ? STATUS_DONE
                                                                             : failure(&error);
    log_filter_free(&filter);
    return status;
}

long long log_counted_refusals(const json_t *line)
{
    return text_is(line, "event", "summary") && text_is(line, "of", "request") ? number_at(line, "count") : 0;
}
