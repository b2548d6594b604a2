/* Whether a command acts on the local home or on a server elsewhere. */
#pragma once

#include "command.h"

#include "keygate/admin/remote.h"

#define SERVER_VARIABLE "KEYGATE_SERVER"
#define SERVER_CA_VARIABLE "KEYGATE_SERVER_CA"
#define TOKEN_VARIABLE "KEYGATE_TOKEN"
#define TOKEN_FILE_VARIABLE "KEYGATE_TOKEN_FILE"
#define ROLE_VARIABLE "KEYGATE_ROLE"

/* Fills in the invocation's home, which may then point to `remote`; or prints a usage error. */
MUST_USE enum status target_choose(struct invocation *invocation, struct remote *remote);
/* Whether it names one of those above. */
bool target_is_variable(struct slice name);
