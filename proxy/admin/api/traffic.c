/* What the console shows of the traffic: the newest lines of the log, and counts over time */
#include "handlers.h"
#include "traffic_search.h"

#include <inttypes.h>

enum { LINES_MAX = 500 };

static bool check(struct call *call, bool is_valid)
{
    if (!is_valid)
        call->change.result = CHANGE_INVALID;
    return is_valid;
}

/*
 * Lines from before a restart come from the file, where anything may have been written. Every response is
 * given, since its request may have passed the filter in an earlier call. `*seen` counts the lines before
 * filtering.
 */
static json_t *view_lines(struct slice text, uint64_t after, const struct log_filter *filter, uint64_t *seen)
{
    json_t *lines = json_array();
    for (struct slice line; slice_take_until(&text, '\n', &line);) {
        struct chained chained;
        if (!chain_parse(line, &chained) || chained.self.seq <= after)
            continue;
        json_t *parsed = view_parse(line, JSON_ALLOW_NUL, NULL);
        if (text_is(parsed, "event", "response") || log_filter_matches(filter, parsed))
            json_array_append(lines, parsed);
        json_decref(parsed);
        ++*seen;
    }
    return lines;
}

bool handle_traffic_search(struct call *call)
{
    if (!check(call, traffic_search_check(call->input, &call->change.error)))
        return false;
    json_object_update(call->output, call->input);
    return true;
}

bool handle_traffic(struct call *call)
{
    uint64_t after = 0;
    bool continues = input_text(call, "after") != NULL;
    if (continues && !slice_to_number(input_bytes(call, "after"), INT64_MAX, &after))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID,
                           "'after' must be a number, as the last reply gave it");

    struct log_filter filter;
    if (!check(call, traffic_filter_read(call->input, &filter, &call->change.error)))
        return false;

    struct buffer text = { 0 };
    uint64_t seen = 0;
    uint64_t newest = audit_recent(call->control->audit, after, LINES_MAX, &text);
    json_t *lines = text.failed ? NULL : view_lines(buffer_slice(&text), after, &filter, &seen);
    uint64_t due = continues && newest > after ? newest - after : 0;
    buffer_free(&text);
    output(call, "lines", lines);
    output(call, "after", json_sprintf("%" PRIu64, newest));
    output(call, "skipped", json_integer(due > seen ? (json_int_t)(due - seen) : 0));
    return true;
}

bool handle_pulse(struct call *call)
{
    millis start = (call->now / PULSE_BEAT - (PULSE_BEATS - 1)) * PULSE_BEAT;
    json_t *counts = json_object();
    for (enum decision decision = 0; decision < DECISIONS; decision++) {
        json_t *beats = json_array();
        for (millis time = start; time <= call->now; time += PULSE_BEAT)
            json_array_append_new(beats, json_integer(pulse_read(&call->state->pulse, decision, time)));
        json_object_set_new(counts, decision_name(decision), beats);
    }
    output(call, "start", view_time(start));
    output(call, "step_ms", json_integer(PULSE_BEAT));
    output(call, "counts", counts);
    return true;
}
