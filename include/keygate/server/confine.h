/*
 * The two steps by which a server confines itself, unless its policy says `confine = no`. Where the kernel
 * lacks the means, each only warns.
 */
#pragma once

#include "keygate/control/control.h"

/*
 * Starts the runner, and then limits where the server can write. Call it before any thread is started. False
 * if the runner cannot start.
 */
MUST_USE bool server_confine_writing(struct control *control, struct error *error);
/* For `check`: whether the policy's commands would make server_confine_writing() fail. */
MUST_USE bool server_check_confinement(const struct home *home, const struct policy *policy,
                                       struct error *error);
/* Limits the system calls that the server can make. Call it once the server listens. */
void server_confine_calls(const struct control *control);
