/* The table that describes a command, and what a command is given when it runs. */
#pragma once

#include "keygate/admin/api.h"

enum status { STATUS_DONE = 0, STATUS_FAILED = 1, STATUS_USAGE = 2 };

struct option {
    const char *name;  /* without its dashes */
    const char *value; /* what the help calls its value; NULL for a flag */
    const char *help;
    bool repeats;
};

enum { ARGUMENTS_MAX = 8192, OPTIONS_MAX = 64 };

struct invocation {
    const struct command *command;
    struct home home;
    bool json;
    const char *arguments[ARGUMENTS_MAX + 1]; /* NULL past those that were given */
    struct given_option {
        const char *name, *value;
    } options[OPTIONS_MAX];
    size_t option_count;
};

struct command {
    const char *name;      /* "secret add" */
    const char *arguments; /* "NAME"; "[SANDBOX]" if it can be left out; "[FILE...]" if it can be repeated */
    const char *summary, *details, *example;
    const struct option *options; /* ends with a zeroed option; may be NULL */
    enum status (*run)(const struct invocation *invocation);
    bool is_remote; /* it needs only calls that the admin port takes, so --server works */
};

#define COMMANDS(X)      \
    X(init)              \
    X(serve)             \
    X(restart)           \
    X(stop)              \
    X(reload)            \
    X(status)            \
    X(secret_add)        \
    X(secret_import)     \
    X(secret_login)      \
    X(secret_rotate)     \
    X(secret_revoke)     \
    X(secret_list)       \
    X(identify)          \
    X(sandbox_create)    \
    X(sandbox_env)       \
    X(sandbox_revoke)    \
    X(sandbox_renew)     \
    X(sandbox_hold)      \
    X(sandbox_budget)    \
    X(sandbox_list)      \
    X(revoke)            \
    X(bar_list)          \
    X(bar_lift)          \
    X(run)               \
    X(pause)             \
    X(resume)            \
    X(pending)           \
    X(pending_show)      \
    X(approve)           \
    X(reject)            \
    X(grant_list)        \
    X(grant_revoke)      \
    X(console)           \
    X(login)             \
    X(logout)            \
    X(whoami)            \
    X(token_create)      \
    X(token_revoke)      \
    X(token_list)        \
    X(backup)            \
    X(restore)           \
    X(rotate_ca)         \
    X(rotate_master_key) \
    X(allow)             \
    X(check)             \
    X(explain)           \
    X(test)              \
    X(learn)             \
    X(diff)              \
    X(presets)           \
    X(import_openapi)    \
    X(log)               \
    X(log_verify)        \
    X(report)            \
    X(har)               \
    X(generate)

#define X(name) extern const struct command name##_command;
COMMANDS(X)
#undef X

/* All of them, then NULL. */
extern const struct command *const commands[];

/* The option's value, "" for a flag, or NULL if it was not given. */
const char *option_value(const struct invocation *invocation, const char *name);

/* Both print the message and return their status. */
MUST_USE PRINTF_LIKE(2, 3) enum status
    usage_error(const struct invocation *invocation, const char *format, ...);
MUST_USE enum status failure(const struct error *error);
