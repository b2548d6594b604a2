/* How many requests got each decision, over the last hour, for the console's chart. Any thread may count. */
#pragma once

#include "keygate/policy/rule.h"

#include <stdatomic.h>

#define PULSE_BEAT (10 * SECOND)
enum { PULSE_BEATS = 360 };

/* A zeroed one is empty. */
struct pulse {
    /*
     * Each holds its beat's number in the high bits and a count in the low, so one write can start a new
     * beat.
     */
    _Atomic uint64_t cells[PULSE_BEATS][DECISIONS];
};

/* Counts one request in the ten seconds that hold `now`. */
void pulse_count(struct pulse *pulse, enum decision decision, millis now);
/* The count for the ten seconds that hold `time`. */
uint32_t pulse_read(const struct pulse *pulse, enum decision decision, millis time);
