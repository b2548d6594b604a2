/* What the workers count. A series is there from the start, at zero, so that its first event shows as a rise.
 */
#include "metrics.h"

#include "keygate/gateway/totals.h"

#include <inttypes.h>

static const char *code_name(enum refusal_code code)
{
    return code ? refusal_kind(code)->code : "none";
}

/* Some refusals share a wire code. The first of them stands for all, and for the others this is false. */
static bool sum_by_code(const uint64_t *counts, enum refusal_code code, uint64_t *sum)
{
    *sum = 0;
    for (enum refusal_code each = 0; (size_t)each < COUNTED_CODES; each++) {
        if (strcmp(code_name(each), code_name(code)) != 0)
            continue;
        if (each < code)
            return false;
        *sum += counts[each];
    }
    return true;
}

static void write_requests(const struct totals *totals, struct buffer *out)
{
    struct family family =
        metrics_family(out, "keygate_requests_total", "counter", "Requests, by decision and refusal code.");
    for (enum decision decision = 0; decision < DECISIONS; decision++) {
        const uint64_t *counts = &totals->of[counter_of_requests(decision, REFUSAL_NONE)];
        for (enum refusal_code code = 0; (size_t)code < COUNTED_CODES; code++) {
            uint64_t sum;
            bool is_expected = (decision == DECISION_DENY) == (code != REFUSAL_NONE);
            if (sum_by_code(counts, code, &sum) && (is_expected || sum > 0))
                buffer_printf(out, "%s{decision=\"%s\",code=\"%s\"} %" PRIu64 "\n", family.name,
                              decision_name(decision), code_name(code), sum);
        }
    }
}

static void write_responses(const struct totals *totals, struct buffer *out)
{
    static const char *const classes[COUNTED_CLASSES] = { "none", "1xx", "2xx", "3xx", "4xx", "5xx" };
    struct family family =
        metrics_family(out, "keygate_responses_total", "counter",
                       "Responses to requests that were not denied, by end and status class.");
    for (enum end end = 0; (size_t)end < COUNTED_ENDS; end++) {
        for (size_t i = 0; i < COUNTED_CLASSES; i++)
            buffer_printf(out, "%s{end=\"%s\",status=\"%s\"} %" PRIu64 "\n", family.name, end_name(end),
                          classes[i], totals->of[counter_of_responses(end, i)]);
    }
    family = metrics_family(out, "keygate_response_failures_total", "counter",
                            "Responses that keygate replaced or ended, by refusal code.");
    for (enum refusal_code code = REFUSAL_NONE + 1; (size_t)code < COUNTED_CODES; code++) {
        uint64_t sum;
        if (sum_by_code(&totals->of[COUNTER_FAILURES], code, &sum))
            metrics_sample(family, "code", code_name(code), sum);
    }
}

static void write_durations(const struct totals *totals, struct buffer *out)
{
    const char *name = "keygate_response_duration_seconds";
    metrics_family(out, name, "histogram", "Time from a request's head to the end of its response.");
    uint64_t count = 0;
    for (size_t i = 0; i < DURATION_BOUNDS; i++) {
        count += totals->of[COUNTER_DURATIONS + i];
        buffer_printf(out, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, (double)duration_bounds[i] / SECOND,
                      count);
    }
    count += totals->of[COUNTER_DURATIONS + DURATION_BOUNDS];
    buffer_printf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    buffer_printf(out, "%s_sum %.3f\n", name, (double)totals->of[COUNTER_MILLIS] / SECOND);
    buffer_printf(out, "%s_count %" PRIu64 "\n", name, count);
}

void metrics_write_traffic(const struct control *control, struct buffer *out)
{
    struct totals totals;
    totals_gather(control->workers, &totals);
    write_requests(&totals, out);
    write_responses(&totals, out);
    write_durations(&totals, out);

    struct family family = metrics_family(out, "keygate_body_bytes_total", "counter",
                                          "Bytes of bodies, counted when the response ends.");
    metrics_sample(family, "direction", "up", totals.of[COUNTER_BYTES_UP]);
    metrics_sample(family, "direction", "down", totals.of[COUNTER_BYTES_DOWN]);
    family = metrics_family(out, "keygate_keys_scrubbed_total", "counter", "Keys masked in responses.");
    metrics_sample(family, NULL, NULL, totals.of[COUNTER_SCRUBBED]);
    family = metrics_family(out, "keygate_alarms_total", "counter", "Alarms, by code.");
    for (enum alarm alarm = 0; (size_t)alarm < COUNTED_ALARMS; alarm++)
        metrics_sample(family, "code", alarm_name(alarm), totals.of[COUNTER_ALARMS + (size_t)alarm]);
    for (enum server_alarm alarm = 0; alarm < SERVER_ALARMS; alarm++)
        metrics_sample(family, "code", server_alarm_name(alarm), control->alarms_raised[alarm]);

    metrics_gauge(out, "keygate_connections", "Open connections from clients.",
                  totals.of[COUNTER_CONNECTIONS]);
    metrics_gauge(out, "keygate_anonymous_connections", "Those that have not logged in.",
                  totals.of[COUNTER_STRANGERS]);
    metrics_gauge(out, "keygate_streams", "Open requests, tunnels and WebSockets.",
                  totals.of[COUNTER_STREAMS]);
    metrics_gauge(out, "keygate_workers", "Worker threads.", workers_count(control->workers));
}
