/* How much of the machine a jail may take. */
#pragma once

#include "keygate/os/file.h"

#include <stdint.h>

struct resources {
    uint64_t memory, processes; /* threads count as processes */
};

enum excess { EXCESS_NONE, EXCESS_OF_MEMORY, EXCESS_OF_PROCESSES };

/* Half of the machine's memory, and far more processes than a build needs. */
struct resources resources_by_default(void);

/* Sets the kernel's limits, in the jail's first process. */
void resources_limit(const struct resources *limits);
/* Which limit the jail has passed, if any, as seen from its first process. Files in memory count too. */
MUST_USE enum excess resources_check(const struct resources *limits, const char *home);

/* Moves a process into a new cgroup beside this one's, if the user may make one. Gives its path, or an empty
 * one. */
struct file_path resources_make_cgroup(const struct resources *limits, const char *name, pid_t pid);
