/* Starting a planned jail. */
#pragma once

#include "keygate/jail/jail.h"
#include "keygate/jail/resources.h"
#include "keygate/jail/streams.h"

/* The command has not started yet: it waits for a NOTE_START. */
struct launched {
    pid_t pid;
    int channel, listener, network;
    int process;  /* a pidfd of its first process */
    int terminal; /* the master side, or -1 */
    struct streams streams;
    struct file_path cgroup;
};

/* Finds bubblewrap. If there is none, the error says how to install it. */
MUST_USE bool launch_find_bubblewrap(const struct jail *jail, struct file_path *found, struct error *error);
/* `variables` are NAME=VALUE. On failure, the error says why there is no jail and what to do about it. */
MUST_USE bool launch(const struct jail *jail, struct strings variables, const struct resources *limits,
                     const char *const command[], struct launched *launched, struct error *error);
/* Ends whatever is left in the jail, and returns once it is gone. */
void launch_finish(struct launched *launched);
