/* What `keygate run` knows of a coding agent: a file of conf/agents/, or one of the user's in the same form.
 */
#pragma once

#include "keygate/policy/preset.h"

/* In the order of their names. Ends with a zeroed one. */
extern const struct preset_file agent_files[];

/* A [file PATH]. Paths are relative to the home folder, and stay inside it. */
struct agent_file {
    const char *path;
    const char *when;        /* a variable without which the section does not apply, or NULL */
    const char *text;        /* to write if the file is missing, or NULL */
    struct strings defaults; /* JSON objects whose members are added where they are missing */
    struct strings taken;    /* members to take from the user's file, where that is not copied whole */
    struct strings dropped;  /* members to leave out of the copy */
};

struct agent {
    struct strings keys;       /* the variables that it can take its model's key from */
    const char *login_advice;  /* how to log in without one, or NULL */
    struct strings set, unset; /* NAME=VALUE, and NAME */
    struct strings arguments;  /* which go before the user's */
    struct strings copied;     /* the user's files and folders */
    struct strings logins;     /* files in which it saves placeholders */
    struct strings background; /* patterns for the METHOD URL of calls that it works without */
    bool needs_netrc;          /* it turns git's credential helpers off */
    struct {
        const struct agent_file **items;
        size_t count;
    } files;
};

/* All memory comes from `arena`. */
struct agent agent_read(const char *path, struct slice text, struct arena *arena,
                        struct diagnostics *diagnostics);
