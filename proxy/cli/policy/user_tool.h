/* Running one of the user's own tools outside any jail, so that nothing that a jail wrote has a say in it. */
#pragma once

#include "keygate/jail/jail.h"
#include "keygate/jail/variables.h"
#include "keygate/policy/policy.h"

struct user_tool {
    struct jail jail; /* has no mounts but for what the policy's profiles let jails write */
    struct variables variables;
};

/* It starts with HOME, and with the folders of PATH that no jail can write. */
void user_tool_begin(struct user_tool *tool, const struct policy *policy);
void user_tool_free(struct user_tool *tool);
/* Fails if a jail could have written this file or folder, which may start with ~/. */
MUST_USE bool user_tool_check_path(const struct user_tool *tool, const char *path, struct error *error);
/* Passes one of the user's variables on, if it is set. */
void user_tool_pass(struct user_tool *tool, const char *name);
/* False if there is no such program, outside what jails can write. */
MUST_USE bool user_tool_find(const struct user_tool *tool, const char *name, struct file_path *program);
/* See process_ask(). */
bool user_tool_ask(struct user_tool *tool, const char *program, struct strings arguments, bool wants_errors,
                   struct buffer *out);
