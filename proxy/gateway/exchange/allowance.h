/*
 * A sandbox's allowance for bodies that keygate holds, which is a few times max_inspect. A large body
 * reserves all that it may need before more of it is read, and otherwise waits. So bodies that
 * arrive together cannot each take a part, and leave none enough to finish.
 */
#pragma once

#include "steps.h"

#define TOO_MUCH_HELD REFUSE(OVERLOADED, "this sandbox has too many bodies waiting to be inspected")

struct allowance {
    size_t reserved;        /* for the held body; 0 while that is small */
    size_t kept;            /* the most that the inspection or a filter has kept beside it */
    bool keeps_too_much;    /* that took the sandbox past its allowance */
    struct task look_again; /* while it waits */
};

/* Reserves room for the body, unless it has some or needs none yet. False if there is not enough. */
MUST_USE bool allowance_reserve(struct exchange *exchange);
MUST_USE enum step step_await_room(struct exchange *exchange);
/* Gives back all of its reservation but `bytes`, and stops waiting for one. */
void allowance_reduce(struct exchange *exchange, size_t bytes);

/* Counts `kept` bytes beside the held body. False if the sandbox then has more than it may, and than `least`.
 */
MUST_USE bool allowance_keep(struct exchange *exchange, size_t kept, uint64_t least);
void allowance_free(struct exchange *exchange);
