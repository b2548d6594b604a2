/* The jail of `keygate run`: planning what it sees, and running a command in it under bubblewrap. */
#pragma once

#include "watch.h"

#include "keygate/base/name.h"
#include "keygate/keys/credential.h"
#include "keygate/os/home.h"

/* As the jail sees them. */
#define JAIL_PROXY "127.0.0.1:3128"
#define JAIL_FOLDER "/run/keygate"
#define JAIL_CA_DIR JAIL_FOLDER "/public"
#define JAIL_GIT_CONFIG JAIL_FOLDER "/gitconfig"
#define JAIL_GIT_IGNORE JAIL_FOLDER "/gitignore"

/* What the user and the policy ask for. */
struct jail_order {
    const struct home *home;
    const char *name;                            /* if its home is kept */
    bool may_number;                             /* if that home is in use, take NAME-2, NAME-3 and so on */
    struct strings readable, writable;           /* by the flags, which must exist */
    struct strings also_readable, also_writable; /* by the profile */
    struct strings hidden;                       /* the policy, and every file that it names */
    struct strings include_folders;              /* where a new file would become policy */
    struct strings source_files;                 /* which hold keys, and may be replaced at any time */
    const char *audit;
};

/* Zero it before use. */
struct jail {
    struct layout layout;
    size_t given_count; /* of its mounts, those that were there before anything was hidden */
    struct watch watch;
    struct buffer git_config, git_ignore; /* the files of those names */
    struct strings env_files;             /* that it can read, and that could hold a key */
    struct buffer home_files;             /* see home_files.h */
    int home_lock;                        /* 0 if there is none */
    char home_name[NAME_SIZE];            /* of the home that is kept, or empty */
    bool has_history;                     /* an earlier run has left something there */
};

/* The first part of planning, which needs no server: the system, the home, the working folder and the flags'
 * paths. */
MUST_USE bool jail_plan_folders(struct jail *jail, const struct jail_order *order, struct error *error);
/* The rest. Warnings are left in the watch's findings. */
MUST_USE bool jail_plan(struct jail *jail, const struct jail_order *order, struct error *error);
void jail_free(struct jail *jail);

/* Finds a program on PATH to run outside the jail, leaving out folders that a jail may have written. */
MUST_USE bool jail_find_program(const struct jail *jail, const char *name, struct file_path *found);

/* Finds the user's home and the working folder, for a layout that has no jail but must tell what one could
 * write. */
void jail_find_folders(struct layout *layout);

/* The parts of planning. */
MUST_USE bool plan_private_home(struct jail *jail, const struct jail_order *order, struct error *error);
MUST_USE bool plan_clear_mount_points(const struct jail *jail, struct error *error);
void plan_toolchains(struct jail *jail);
/* Shows the folder that a worktree or submodule shares with its repository. */
void plan_worktree(struct jail *jail);
/* `top` has a .git. */
void plan_repository(struct jail *jail, const char *top);
void plan_git_settings(struct jail *jail);
/* Looks a few levels into a folder for repositories, sockets and .env files. */
void plan_survey(struct jail *jail, const char *folder);
void plan_sockets(struct jail *jail);
