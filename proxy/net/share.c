#include "share_internal.h"

#include "keygate/net/timer.h"

#include <stdlib.h>
#include <time.h>

enum { SHARES = 512, RETRY_MS = 1 };

/*
 * A share that takes over MODEST_PERCENT of the time is held to HELD_PERCENT, while a modest one is active.
 */
enum { MODEST_PERCENT = 70, HELD_PERCENT = 30 };

/* In nanoseconds, like all times here. */
enum {
    TURN_PART = 2000000,   /* the most that a share starts in one turn */
    CREDIT = 8000000,      /* how far a share that has been idle may get ahead */
    DEBT_MAX = 20000000,   /* the most that it can owe, beyond the cost of its last piece of work */
    REMEMBERED = 20000000, /* for this long after it had to wait, a share is not modest */
    QUIET = 4000000,       /* after this long without work, a share is no longer active */
};

struct share {
    struct link link; /* while it has postponed tasks */
    struct list postponed;
    size_t due; /* how many of those were postponed before this turn */
    uint64_t turn;
    int64_t used;       /* in that turn */
    int64_t paid_up_at; /* when its work will be no more than its part of the time */
    int64_t held_at;    /* when it last had to wait */
};

struct activity {
    const struct share *share;
    int64_t time;
};

struct shares {
    struct timer retry;
    struct list waiting;
    uint64_t turn;
    int64_t now;               /* when the loop's current share was last charged */
    struct activity modest[2]; /* the last two shares that worked while they were paid up, the later first */
    struct share items[SHARES];
};

/* The timer only has to end the loop's sleep. */
static void on_retry(struct timer *timer)
{
    (void)timer;
}

struct shares *shares_new(struct loop *loop)
{
    struct shares *shares = calloc(1, sizeof *shares);
    if (shares && timer_init(&shares->retry, loop, on_retry))
        return shares;
    shares_free(shares);
    return NULL;
}

void shares_free(struct shares *shares)
{
    if (shares)
        timer_destroy(&shares->retry);
    free(shares);
}

struct share *share_of(struct loop *loop, uint64_t number)
{
    return &loop->shares->items[number == 0 ? 0 : 1 + number % (SHARES - 1)];
}

static void note_modest(struct shares *shares, const struct share *share)
{
    if (shares->modest[0].share != share)
        shares->modest[1] = shares->modest[0];
    shares->modest[0] = (struct activity){ share, shares->now };
}

static void charge_current(struct loop *loop)
{
    struct shares *shares = loop->shares;
    struct share *share = loop->current;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    int64_t began = shares->now, now = clock.tv_sec * 1000000000LL + clock.tv_nsec, cost = now - began;
    shares->now = now;
    if (!share)
        return;
    share->used = (share->turn == shares->turn ? share->used : 0) + cost;
    share->turn = shares->turn;
    if (share->paid_up_at < began - CREDIT)
        share->paid_up_at = began - CREDIT;
    bool was_held = now - share->held_at < REMEMBERED;
    share->paid_up_at += cost * 100 / (was_held ? HELD_PERCENT : MODEST_PERCENT);
    if (share->paid_up_at > now + cost + DEBT_MAX)
        share->paid_up_at = now + cost + DEBT_MAX;
    /* Share 0 holds nobody back, or a sandbox would wait for its own new connections. */
    if (share->paid_up_at <= now && !was_held && share != shares->items)
        note_modest(shares, share);
}

void share_add_debt(const struct loop *loop, struct share *share, int64_t nanoseconds)
{
    if (!share)
        return;
    int64_t now = loop->shares->now;
    share->paid_up_at = (share->paid_up_at > now - CREDIT ? share->paid_up_at : now - CREDIT) + nanoseconds;
}

void share_enter(struct loop *loop, struct share *share)
{
    if (share == loop->current)
        return;
    charge_current(loop);
    loop->current = share;
}

static bool may_work(const struct shares *shares, const struct share *share)
{
    const struct activity *other = &shares->modest[shares->modest[0].share == share];
    if (share->turn == shares->turn && share->used >= TURN_PART)
        return false;
    return share->paid_up_at <= shares->now || shares->now - other->time >= QUIET;
}

bool share_has_time(struct loop *loop, struct share *share)
{
    if (!share) {
        share_enter(loop, NULL);
        return true;
    }
    charge_current(loop);
    loop->current = share;
    bool has_time = may_work(loop->shares, share);
    if (!has_time)
        share->held_at = loop->shares->now;
    return has_time;
}

void share_postpone(struct loop *loop, struct share *share, struct task *task)
{
    if (task->link.list)
        return;
    list_append(&share->postponed, &task->link);
    if (!share->link.list)
        list_append(&loop->shares->waiting, &share->link);
}

bool shares_begin_turn(struct loop *loop)
{
    struct shares *shares = loop->shares;
    bool has_work = false;
    share_enter(loop, NULL);
    shares->turn++;
    LIST_EACH(link, &shares->waiting) {
        struct share *share = CONTAINER_OF(link, struct share, link);
        share->due = share->postponed.count;
        if (share->due == 0)
            list_remove(link);
        else
            has_work |= may_work(shares, share);
    }
    if (!has_work && shares->waiting.count > 0)
        timer_set(&shares->retry, RETRY_MS);
    return has_work;
}

void shares_run_postponed(struct loop *loop)
{
    LIST_EACH(link, &loop->shares->waiting) {
        struct share *share = CONTAINER_OF(link, struct share, link);
        for (; share->due > 0 && share->postponed.first && share_has_time(loop, share); share->due--) {
            struct task *task = CONTAINER_OF(list_pop(&share->postponed), struct task, link);
            task->run(task);
        }
    }
}

bool share_has_backlog(const struct share *share)
{
    return share && share->due > 0 && share->postponed.first;
}
