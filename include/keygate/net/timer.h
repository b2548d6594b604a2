/*
 * A timer on a descriptor of its own. One of libevent's gives every epoll_wait() a timeout, for which the
 * kernel sets and cancels a timer on each request. That is slow on a virtual machine.
 */
#pragma once

#include "keygate/base/units.h"
#include "keygate/net/loop.h"

struct timer {
    struct event *event;
    void (*ring)(struct timer *timer);
    bool is_set;
};

MUST_USE bool timer_init(struct timer *timer, struct loop *loop, void (*ring)(struct timer *timer));
/* Frees the timer's descriptor. A zeroed timer is left alone. */
void timer_destroy(struct timer *timer);
/* Has the timer ring once, after `delay`. Does nothing if it is set already. */
void timer_set(struct timer *timer, millis delay);
