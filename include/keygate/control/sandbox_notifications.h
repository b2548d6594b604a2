/* The counts that keep one sandbox from flooding the webhook. Only approvals/notify.c writes them. */
#pragma once

#include "keygate/base/units.h"

#include <stdatomic.h>

/* How many notifications of one kind have been sent in the minute that ends at `until`. */
struct notification_count {
    millis until;
    unsigned count;
};

struct sandbox_notifications {
    struct notification_count of_items, of_alarms; /* the control thread's alone */
    atomic_uint alarms_posted;                     /* by workers, and not yet taken by the control thread */
};
