/*
 * Reading the policy for a reload. A large one takes seconds, so it is read in a job, while commands are
 * still answered.
 */
#pragma once

#include "keygate/net/job.h"
#include "keygate/os/home.h"
#include "keygate/policy/policy.h"

/* The result. Whatever `done` leaves in it is freed, in another job. */
struct policy_reading {
    struct policy *policy; /* NULL if it is invalid */
    struct diagnostics diagnostics;
};

/* Calls `done` once, from the jobs' loop or at once. Its reading is NULL if there was no memory for one. */
void policy_reading_start(struct jobs *jobs, const struct home *home,
                          void (*done)(void *context, struct policy_reading *reading), void *context);
