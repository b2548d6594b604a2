/* The jail of `keygate run`: planning what it sees, and running a command in it under bubblewrap. */
#pragma once

#include "keygate/jail/usual_files.h"
#include "keygate/jail/variables.h"
#include "keygate/jail/watch.h"

#include "keygate/base/name.h"
#include "keygate/keys/credential.h"
#include "keygate/os/home.h"

/* As the jail sees them. */
#define JAIL_PROXY "127.0.0.1:3128"
#define JAIL_PROXY_PORT 3128
#define JAIL_FOLDER "/run/keygate"
#define JAIL_CA_DIR JAIL_FOLDER "/public"
#define JAIL_GIT_CONFIG JAIL_FOLDER "/gitconfig"
#define JAIL_GIT_SETTINGS JAIL_FOLDER "/gitsettings"
#define JAIL_GIT_REFUSING_FILTER "keygate-stand-in"

/* What the user and the policy ask for. */
struct jail_order {
    const struct home *home;
    const char *name;                  /* if its home is kept */
    const char *homes;                 /* a folder within the home's `homes` to keep it in, or NULL */
    bool may_number;                   /* if that home is in use, take NAME-2, NAME-3 and so on */
    struct strings readable, writable; /* by the flags, which must exist */
    struct strings also_readable, also_writable; /* by the profile */
    struct strings to_hide;                      /* by --hide */
    struct strings hidden;                       /* the policy, and every file that it names */
    struct strings include_folders;              /* where a new file would become policy */
    struct strings source_files;                 /* which hold keys, and may be replaced at any time */
    const char *audit;
    struct variables *variables; /* the command's, to which planning adds */

    /* Copies a text, with the sandbox's placeholder or a dummy for each key that the server stores. */
    bool (*replace_stored_keys)(void *context, struct slice text, struct buffer *out, bool *has_key,
                                struct error *error);
    /* For a server elsewhere, writes the files of `public` into a new folder. Otherwise NULL. */
    bool (*publish_ca)(void *context, const char *folder, struct error *error);
    void *context;
};

/* Zero it before use. */
struct jail {
    struct layout layout;
    size_t system_count; /* of its mounts, those that every jail has */
    size_t given_count;  /* of its mounts, those that were there before anything was hidden */
    struct watch watch;
    struct run_folder folder;
    struct report report;
    struct file_path start; /* the working folder, as the user typed it */

    /* What the survey found, and what has been hidden or given a stand-in. */
    struct strings git_folders, checkouts, covered;
    struct {
        struct key_file_found {
            const char *path;
            enum key_file kind;
            bool is_by_folder;
        } * items;
        size_t count;
    } key_files;

    struct buffer home_files;  /* see home_files.h */
    int home_lock;             /* 0 if there is none */
    char home_name[NAME_SIZE]; /* of the home that is kept, or empty */
    bool has_history;          /* an earlier run has left something there */
};

/* The first part of planning, which needs no server: the system, the home, the working folder and the flags'
 * paths. */
MUST_USE bool jail_plan_folders(struct jail *jail, const struct jail_order *order, struct error *error);
/*
 * The second part of planning, after jail_plan_folders(): key files, git, trust and the rest. Warnings are
 * left in the jail's report.
 */
MUST_USE bool jail_plan(struct jail *jail, const struct jail_order *order, struct error *error);
/* Frees the plan. */
void jail_free(struct jail *jail);

/* Finds a program on PATH to run outside the jail, leaving out folders that a jail may have written. */
MUST_USE bool jail_find_program(const struct jail *jail, const char *name, struct file_path *found);

/* As jail_find_program() if `is_for_outside`. Otherwise it finds the program that the jail would run. */
MUST_USE bool jail_find_on_path(const struct jail *jail, const char *name, bool is_for_outside,
                                struct file_path *found);

/* Finds the user's home and the working folder, for a layout that has no jail but must tell what one could
 * write. */
void jail_find_folders(struct layout *layout);

/* Gives the jail a home of its own, which is kept between runs if the order has a name. */
MUST_USE bool plan_private_home(struct jail *jail, const struct jail_order *order, struct error *error);
/* Clears, in a kept home, whatever an earlier run left in the way of a mount. */
MUST_USE bool plan_clear_mount_points(const struct jail *jail, struct error *error);
/* Shows the tools that PATH and the project's virtual environment lead to. */
void plan_toolchains(struct jail *jail);
/* Shows the folder that a worktree or submodule shares with its repository. */
void plan_worktree(struct jail *jail);
/* Looks through a folder for repositories, sockets and files that may hold keys. */
void plan_survey(struct jail *jail, const char *folder);
/* Hides the listening Unix sockets that lie in the jail's folders. */
void plan_sockets(struct jail *jail);
/* Hides each file of keys that the survey found, or shows a copy without the keys. */
MUST_USE bool plan_key_files(struct jail *jail, const struct jail_order *order, struct error *error);
/* Protects the repositories and checkouts that the survey found. */
MUST_USE bool plan_git(struct jail *jail, const struct jail_order *order, struct error *error);
/* Whether the jail gets a copy of this git folder in place of the real one. */
bool plan_copies_git_folder(const struct jail *jail, const char *folder);
/* Makes the jail's copy of a git folder. */
MUST_USE bool plan_git_copy(struct jail *jail, const struct jail_order *order, const char *folder,
                            struct error *error);
/* Gives the jail the user's global git settings, without their secrets. */
MUST_USE bool plan_git_settings(struct jail *jail, const struct jail_order *order, struct error *error);
/* Makes programs in the jail trust keygate's CA, through the system's, Java's and browsers' stores. */
MUST_USE bool plan_trust(struct jail *jail, const struct jail_order *order, struct error *error);
/*
 * Sets up the jail's terminal description, its working folder as the user typed it, and the files that
 * resolve names.
 */
MUST_USE bool plan_surroundings(struct jail *jail, struct variables *variables, struct error *error);

/* Shows a read-only file with this content. */
MUST_USE bool plan_file(struct jail *jail, const char *path, struct slice content, struct error *error);
/* Shows `stand_in` in a file's place, or nothing if that is NULL; and watches that it stays so. */
void plan_cover(struct jail *jail, const char *path, const char *stand_in);

struct cleaned {
    struct buffer text;
    size_t left_out; /* secrets that keygate does not store */
    bool has_stored_key;
    bool is_unsafe; /* some secret may still be in the text */
};

/*
 * Copies a file's text with placeholders for stored keys, and without other secrets. Text that cannot be
 * decoded is marked unsafe. The caller frees `cleaned->text`.
 */
MUST_USE bool plan_clean_text(const struct jail_order *order, enum key_file kind, struct slice text,
                              struct cleaned *cleaned, struct error *error);
