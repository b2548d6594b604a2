/* One worker's audit lines, written together once a turn. */
#pragma once

#include "keygate/audit/request_id.h"
#include "keygate/audit/writer.h"
#include "keygate/net/timer.h"

/* Something that must not go on until its line is written. */
struct journal_waiter {
    struct link link;
    void (*written)(struct journal_waiter *waiter, bool ok);
};

struct journal {
    struct loop *loop;
    struct audit *audit;
    struct buffer permits, reports;
    size_t earlier;    /* bytes of reports that were queued before the first permit */
    size_t line_start; /* of the latest line, in its buffer */
    struct list waiters;
    struct list lineless; /* waiters that have no line, so that a failed write is nothing to them */
    struct task commit;
    struct timer timer;
    millis time;
    struct time_text time_text;
};

MUST_USE bool journal_init(struct journal *journal, struct loop *loop, struct audit *audit);
void journal_free(struct journal *journal);

/* Both begin a line in the buffer that they return. With a waiter it is a permit; see audit_write(). */
MUST_USE struct buffer *journal_begin_permit(struct journal *journal, const char *event,
                                             struct journal_waiter *waiter);
MUST_USE struct buffer *journal_begin_report(struct journal *journal, const char *event);
/* A report that may wait 10 ms for another line to share its write, or for journal_hurry(). */
MUST_USE struct buffer *journal_begin_aside(struct journal *journal, const char *event);
void journal_hurry(struct journal *journal);
/* Ends the latest line, and gives its length. */
size_t journal_end(const struct journal *journal, struct buffer *lines);
/* Calls the waiter after this turn's write, though it has no line in that. */
void journal_await(struct journal *journal, struct journal_waiter *waiter);
