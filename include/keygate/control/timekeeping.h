/*
 * Guarding against a wall clock that is wrong. It is compared with the clock since boot, which nobody can set
 * and which runs on through a suspend. Requests are judged by the wall clock as it is. Steps that cannot be
 * undone wait until a jump forward has lasted: a minute before an expiry becomes final, and a day before
 * anything is deleted.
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

/* Reads the file of earlier clock readings. Call it before the store is read. */
MUST_USE bool timekeeping_open(struct control *control, struct error *error);
/* Takes the first look at the clocks. Call it once the log is open. */
void timekeeping_start(struct control *control);
/* Saves the record and closes its file. */
void timekeeping_close(struct control *control);

/* Looks at the clocks. It raises the alarm for a jump, and after one backwards makes expiries final. */
void timekeeping_check(struct control *control);
/* The time by which things may be deleted. It leaves out any jump forward within the last day. */
millis timekeeping_certain(const struct control *control);
