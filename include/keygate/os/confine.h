/* What a process can give up for good, so that whoever takes it over gains less. */
#pragma once

#include "keygate/base/error.h"

/* A function here is false if the kernel lacks the means, or refuses. */

/*
 * With Landlock: from now on nothing can be run, and nothing written but these files, and what is in these
 * folders. One that does not exist is skipped. It binds the calling thread and those that it starts later.
 */
MUST_USE bool confine_writing(const char *const paths[], size_t count, struct error *error);

struct confinement {
    bool dials_unix_sockets;
};

/* With seccomp, for every thread: no new privileges, and only the system calls that a server needs. */
MUST_USE bool confine_calls(struct confinement confinement, struct error *error);
