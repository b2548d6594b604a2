/*
 * Living with a wall clock that may be wrong. It is compared with the clock since boot, which nobody can set
 * and which runs on through a suspend. Requests are judged by the wall clock as it is. What cannot be undone
 * believes a forward jump only after a while: a minute to make an expiry final, and a day to delete anything.
 */
#pragma once

#include "keygate/base/error.h"
#include "keygate/base/units.h"

struct control;

enum { OFFSET_SLOTS = 8 };

/* The lowest offset in each eighth of a period. An offset is the wall clock less the running time. */
struct offset_window {
    millis lowest[OFFSET_SLOTS];
};

/* What the state folder keeps from one process to the next. */
struct clock_record {
    millis since_boot, running; /* at the last look. The running time goes on from one boot to the next. */
    millis offset;              /* at the last look */
    millis announced_offset;    /* as a server last saw it */
    millis final_offset;        /* what has expired by this offset stays expired */
    millis rules_final_through; /* 0, unless the clock was set back while the policy was invalid */
    struct offset_window minute, day;
};

struct timekeeping {
    int fd;        /* 0 until the file has been read */
    char boot[40]; /* the kernel's name for this boot, or "-" */
    struct clock_record record;
    millis saved; /* the running time at which the file was last written */
    millis last_jump;
};

/* The first comes before the store is read, and the second once the log is open. */
MUST_USE bool timekeeping_open(struct control *control, struct error *error);
void timekeeping_start(struct control *control);
void timekeeping_close(struct control *control);

/* Looks at the clocks. It raises the alarm for a jump, and after one backwards makes expiries final. */
void timekeeping_check(struct control *control);
/* The time by which things may be deleted. It leaves out any jump forward within the last day. */
millis timekeeping_certain(const struct control *control);
