/* A TCP connection to the first of several addresses that answers (RFC 8305). The dialler's first step. */
#pragma once

#include "keygate/net/dial.h"

struct race {
    struct loop *loop;
    struct route route;
    struct event *attempts[ADDRESSES_MAX];
    struct event *timer;
    size_t started, running;
    /* Called from the loop, with the race over. On failure `fd` is -1 and `cause` is an errno. */
    void (*done)(struct race *race, int fd, size_t index, int cause);
    size_t last;
    int last_cause;
};

/* Set `loop`, `route` and `done` first. */
MUST_USE bool race_start(struct race *race);
/* Closes every attempt. Does nothing for a race that is zeroed, or over. */
void race_cancel(struct race *race);
