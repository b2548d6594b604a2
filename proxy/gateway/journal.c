#include "journal.h"

#include "keygate/audit/line.h"
#include "keygate/os/clock.h"

enum { LINES_MAX = 64 * 1024 * 1024, KEPT_SIZE = 64 * 1024, ASIDE_MS = 10 };

static void reset(struct buffer *lines)
{
    buffer_truncate(lines, 0);
    if (lines->size > KEPT_SIZE)
        buffer_free(lines);
}

/* A line that was cut short has no line end, and everything before it does. */
static struct slice whole_lines(const struct buffer *lines)
{
    struct slice text = buffer_slice(lines);
    while (text.len > 0 && text.ptr[text.len - 1] != '\n')
        text.len--;
    return text;
}

static void commit(struct task *task)
{
    struct journal *journal = CONTAINER_OF(task, struct journal, commit);
    struct error error; /* the control thread reports a log that is down */
    bool whole = !journal->permits.failed;
    struct slice reports = whole_lines(&journal->reports);
    struct audit_batch batch = { slice_head(reports, journal->earlier),
                                 whole ? buffer_slice(&journal->permits) : SLICE(""),
                                 slice_from(reports, journal->earlier), journal->reports.failed };
    bool ok = audit_write_batch(journal->audit, batch, &error);
    journal->earlier = 0;
    reset(&journal->permits);
    reset(&journal->reports);

    /* A waiter may add the next, whose line is not written yet. */
    struct list waiters = { 0 }, lineless = { 0 };
    list_append_all(&waiters, &journal->waiters);
    list_append_all(&lineless, &journal->lineless);
    for (struct link *link; (link = list_pop(&waiters));) {
        struct journal_waiter *waiter = CONTAINER_OF(link, struct journal_waiter, link);
        waiter->written(waiter, ok && whole);
    }
    for (struct link *link; (link = list_pop(&lineless));) {
        struct journal_waiter *waiter = CONTAINER_OF(link, struct journal_waiter, link);
        waiter->written(waiter, true);
    }
}

void journal_hurry(struct journal *journal)
{
    if (journal->reports.len > 0 || journal->reports.failed)
        loop_defer(journal->loop, STAGE_AUDIT, &journal->commit);
}

static void on_timer(struct timer *timer)
{
    journal_hurry(CONTAINER_OF(timer, struct journal, timer));
}

bool journal_init(struct journal *journal, struct loop *loop, struct audit *audit)
{
    *journal = (struct journal){
        .loop = loop, .audit = audit, .permits.cap = LINES_MAX, .reports.cap = LINES_MAX, .commit.run = commit
    };
    return timer_init(&journal->timer, loop, on_timer);
}

void journal_free(struct journal *journal)
{
    timer_destroy(&journal->timer);
    buffer_free(&journal->permits);
    buffer_free(&journal->reports);
}

static struct buffer *begin(struct journal *journal, struct buffer *lines, const char *event)
{
    millis now = clock_wall();
    time_advance(&journal->time_text, journal->time, now);
    journal->time = now;
    journal->line_start = lines->len;
    audit_line_begin(lines, journal->time_text.text, event);
    return lines;
}

void journal_await(struct journal *journal, struct journal_waiter *waiter)
{
    list_append(&journal->lineless, &waiter->link);
    loop_defer(journal->loop, STAGE_AUDIT, &journal->commit);
}

struct buffer *journal_begin_permit(struct journal *journal, const char *event, struct journal_waiter *waiter)
{
    if (journal->permits.len == 0)
        journal->earlier = journal->reports.len;
    list_append(&journal->waiters, &waiter->link);
    loop_defer(journal->loop, STAGE_AUDIT, &journal->commit);
    return begin(journal, &journal->permits, event);
}

struct buffer *journal_begin_report(struct journal *journal, const char *event)
{
    loop_defer(journal->loop, STAGE_AUDIT, &journal->commit);
    return begin(journal, &journal->reports, event);
}

struct buffer *journal_begin_aside(struct journal *journal, const char *event)
{
    timer_set(&journal->timer, ASIDE_MS);
    return begin(journal, &journal->reports, event);
}

size_t journal_end(const struct journal *journal, struct buffer *lines)
{
    audit_line_end(lines);
    return lines->len - journal->line_start;
}
