#include "worker.h"

const millis duration_bounds[DURATION_BOUNDS] = { 5,    10,   25,   50,    100,   250,   500,
                                                  1000, 2500, 5000, 10000, 30000, 60000, 300000 };

const char *end_name(enum end end)
{
    static const char *const names[COUNTED_ENDS] = {
        [END_COMPLETE] = "complete",
        [END_CUT] = "cut",
        [END_CLIENT_CLOSED] = "client_closed",
        [END_UPSTREAM_FAILED] = "upstream_failed",
        [END_TIMEOUT] = "timeout",
        [END_SHUTDOWN] = "shutdown",
    };
    return names[end];
}

const char *alarm_name(enum alarm alarm)
{
    static const char *const names[COUNTED_ALARMS] = {
        [ALARM_QUARANTINE] = "quarantine",
        [ALARM_FOREIGN_PLACEHOLDER] = "foreign_placeholder",
        [ALARM_KEY_ECHOED] = "key_echoed",
        [ALARM_SECRET_IN_REQUEST] = "secret_in_request",
    };
    return names[alarm];
}

size_t counter_of_duration(millis duration)
{
    size_t bucket = 0;
    while (bucket < DURATION_BOUNDS && duration > duration_bounds[bucket])
        bucket++;
    return COUNTER_DURATIONS + bucket;
}

void totals_gather(const struct workers *workers, struct totals *totals)
{
    *totals = (struct totals){ 0 };
    for (size_t worker = 0; worker < workers_count(workers); worker++) {
        const struct gateway *gateway = workers_own(workers, worker);
        for (size_t i = 0; i < COUNTERS; i++)
            totals->of[i] += atomic_load_explicit(&gateway->counters.of[i], memory_order_relaxed);
    }
}
