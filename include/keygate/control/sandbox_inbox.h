/* A sandbox's requests that wait for a person. Only approvals/inbox.c writes it, on the control thread. */
#pragma once

#include "keygate/base/list.h"

#include <stdint.h>

struct sandbox_inbox {
    struct list items; /* the open ones, each of which holds a reference to the sandbox */
    uint64_t filed;    /* how many this server has ever added */
};
