/* What the workers have counted since the server started. Every index comes from a fixed set. */
#pragma once

#include "keygate/http/refusal.h"
#include "keygate/net/workers.h"
#include "keygate/policy/rule.h"

/* How a forwarded request ended. */
enum end { END_COMPLETE, END_CUT, END_CLIENT_CLOSED, END_UPSTREAM_FAILED, END_TIMEOUT, END_SHUTDOWN };
enum alarm { ALARM_QUARANTINE, ALARM_FOREIGN_PLACEHOLDER, ALARM_KEY_ECHOED, ALARM_SECRET_IN_REQUEST };

/* As the audit log has them. */
const char *end_name(enum end end);
const char *alarm_name(enum alarm alarm);

enum {
    COUNTED_NO_REFUSAL,
#define X(name, ...) COUNTED_##name,
    REFUSALS(X)
#undef X
        COUNTED_CODES,
};

enum {
    COUNTED_ENDS = END_SHUTDOWN + 1,
    COUNTED_ALARMS = ALARM_SECRET_IN_REQUEST + 1,
    COUNTED_CLASSES = 6, /* a status's first digit, or 0 for any other */
    DURATION_BOUNDS = 14,
};

/* Each bucket's longest duration. One more bucket has the rest. */
extern const millis duration_bounds[DURATION_BOUNDS];

enum {
    COUNTER_CONNECTIONS, /* these three are levels, as of the last tick */
    COUNTER_STRANGERS,
    COUNTER_STREAMS,
    COUNTER_BYTES_UP,
    COUNTER_BYTES_DOWN,
    COUNTER_SCRUBBED,
    COUNTER_MILLIS,
    COUNTER_DURATIONS, /* from here on, each is the first of a run */
    COUNTER_ALARMS = COUNTER_DURATIONS + DURATION_BOUNDS + 1,
    COUNTER_FAILURES = COUNTER_ALARMS + COUNTED_ALARMS, /* responses, by refusal code */
    COUNTER_RESPONSES = COUNTER_FAILURES + COUNTED_CODES,
    COUNTER_REQUESTS = COUNTER_RESPONSES + COUNTED_ENDS * COUNTED_CLASSES,
    COUNTERS = COUNTER_REQUESTS + DECISIONS * COUNTED_CODES,
};

static inline size_t counter_of_requests(enum decision decision, enum refusal_code code)
{
    return COUNTER_REQUESTS + (size_t)decision * COUNTED_CODES + code;
}

static inline size_t counter_of_responses(enum end end, size_t status_class)
{
    return COUNTER_RESPONSES + (size_t)end * COUNTED_CLASSES +
           (status_class < COUNTED_CLASSES ? status_class : 0);
}

struct totals {
    uint64_t of[COUNTERS];
};

/* For the control thread, with a workers that runs `gateway_callbacks`. It holds no worker up. */
void totals_gather(const struct workers *workers, struct totals *totals);
