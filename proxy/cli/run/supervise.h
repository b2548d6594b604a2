/* Staying with the command of `keygate run` until it ends. Both give its exit status. */
#pragma once

#include "link.h"

#include "keygate/jail/launch.h"

/* `*was_interrupted` says that the user pressed Ctrl-C, and the command died of it. */
int supervise_jailed(struct run_link *link, struct launched *launched, const struct watch *watch,
                     bool *was_interrupted);
/* Does to this process and its group what Ctrl-C would have. */
void supervise_interrupt_group(void);
/* `variables` are NAME=VALUE. */
int supervise_unjailed(struct run_link *link, struct strings variables, const char *const command[]);
