/*
 * The two steps by which a server confines itself, unless its policy says `confine = no`. Where the kernel
 * lacks the means, each only warns.
 */
#pragma once

#include "keygate/control/control.h"

/* Before it starts any thread. It first starts the runner, and is false if that fails. */
MUST_USE bool server_confine_writing(struct control *control, struct error *error);
/* For `check`: whether the policy's commands would make that fail. */
MUST_USE bool server_check_confinement(const struct home *home, const struct policy *policy,
                                       struct error *error);
/* Once it listens. */
void server_confine_calls(const struct control *control);
