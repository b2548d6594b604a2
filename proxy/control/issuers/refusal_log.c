/* The log's lines for refused tokens: only so many a minute, and then a count. */
#include "internal.h"

#include "keygate/audit/line.h"
#include "keygate/os/clock.h"

enum { LINES_A_MINUTE = 60 };

static void begin_line(struct buffer *line, const char *actor)
{
    audit_line_begin(line, time_format(clock_wall()).text, "admin");
    audit_line_text(line, "actor", actor[0] ? actor : "unknown");
    audit_line_text(line, "action", "login.refuse");
}

/* With the lock. */
static void end_window(struct refusal_log *log, bool is_early)
{
    millis now = clock_since_boot();
    if (!is_early && now - log->window < MINUTE)
        return;
    uint64_t left_out = 0;
    for (size_t i = 0; i < COUNT_OF(log->counts); i++) {
        left_out += log->counts[i] > LINES_A_MINUTE ? log->counts[i] - LINES_A_MINUTE : 0;
        log->counts[i] = 0;
    }
    log->window = now;
    if (left_out == 0)
        return;
    begin_line(&log->lines, "");
    audit_line_text(&log->lines, "detail", "more tokens were refused in the last minute than are listed");
    audit_line_number(&log->lines, "count", left_out);
    audit_line_end(&log->lines);
}

void refusal_log_add(struct issuers *issuers, const char *actor, const char *issuer, const char *peer,
                     const char *cause)
{
    struct refusal_log *log = &issuers->refusals;
    pthread_mutex_lock(&issuers->lock);
    end_window(log, false);
    if (++log->counts[actor[0] != '\0'] <= LINES_A_MINUTE) {
        begin_line(&log->lines, actor);
        audit_line_text(&log->lines, "target", issuer);
        audit_line_text(&log->lines, "client", peer);
        audit_line_text(&log->lines, "detail", cause);
        audit_line_end(&log->lines);
    }
    pthread_mutex_unlock(&issuers->lock);
}

void refusal_log_write(struct control *control, bool is_last)
{
    struct issuers *issuers = control->issuers;
    struct error ignored; /* the log keeps the lines until they can be written */
    pthread_mutex_lock(&issuers->lock);
    end_window(&issuers->refusals, is_last);
    struct buffer lines = issuers->refusals.lines;
    issuers->refusals.lines = (struct buffer){ 0 };
    pthread_mutex_unlock(&issuers->lock);
    if (lines.len > 0 || lines.failed)
        IGNORE_RESULT(audit_write_batch(
            control->audit,
            (struct audit_batch){ .reports = lines.failed ? SLICE("") : buffer_slice(&lines),
                                  .is_short = lines.failed },
            &ignored));
    buffer_free(&lines);
}
