/* Times, durations and sizes, as people write them. Reading the clock is os/clock.h's job. */
#pragma once

#include "keygate/base/slice.h"

/* A duration, or a moment counted from the Unix epoch or on the monotonic clock. */
typedef int64_t millis;

#define SECOND ((millis)1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX

static inline millis millis_min(millis a, millis b)
{
    return a < b ? a : b;
}

static inline millis millis_max(millis a, millis b)
{
    return a > b ? a : b;
}

/* An expiry that is final is kept as its negative, in the store too, so that it has passed by any clock. */
static inline millis expiry_made_final(millis expiry)
{
    return expiry > 0 ? -expiry : expiry;
}

/* When an expiry is or was, whether or not it is final. */
static inline millis expiry_time(millis expiry)
{
    return expiry < 0 ? -expiry : expiry;
}

/* 500ms, 90s, 15m, 8h, 30d, or several joined (1h30m). More than zero, at most a hundred years. */
MUST_USE bool duration_parse(struct slice text, millis *duration);
/* Bytes, or 512k, 10m, 1g in powers of 1024. */
MUST_USE bool size_parse(struct slice text, uint64_t *size);
/* At most `count` in any `period`. A count of 0 is no limit. */
struct rate {
    unsigned count;
    millis period;
};

enum { RATE_COUNT_MAX = 1000000 };

/* 60/m, or 5/10s. */
MUST_USE bool rate_parse(struct slice text, struct rate *rate);
/* RFC 3339, section 5.6. */
MUST_USE bool time_parse(struct slice text, millis *time);

struct time_text {
    char text[32];
};

/* The time in UTC, as in 2030-01-02T03:04:05.678Z. */
struct time_text time_format(millis time);
/*
 * Changes `text`, which shows the time `from`, to show `to`. Within one second that is cheaper than
 * time_format().
 */
void time_advance(struct time_text *text, millis from, millis to);
/* Rounded to its largest unit: 45s, 3h, 29d. */
struct time_text duration_format(millis duration);
