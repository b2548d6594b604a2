/*
 * Bringing a jail's work back into one of the user's repositories. Each step compares the jail's copy with
 * the copy from the start, and hands the difference to git as data. A step that has been done does nothing
 * the next time.
 */
#pragma once

#include "git.h"

#include "keygate/jail/ending.h"

/* In a FACT_REPOSITORY's `detail`. */
#define COPY_FOR_JAIL "jail"
#define COPY_AT_START "start"

/* In the jail, the user's objects are in NAME/objects here, where NAME is that of the folder of the copies.
 */
#define LENT_OBJECTS "/run/keygate/git"

struct git_return {
    const struct run_folder *run;
    const char *copies;
    struct git user, start, jail; /* all three use the user's objects */
    struct report *report;
    struct error *error;
};

MUST_USE bool git_return(const struct run_folder *run, const struct fact *repository, struct report *report,
                         struct error *error);

/* The steps, in their order. */
MUST_USE bool git_return_objects(const struct git_return *back);
MUST_USE bool git_return_refs(const struct git_return *back);
MUST_USE bool git_return_settings(const struct git_return *back);
/* `name` is "." or worktrees/NAME, and `top` is its checkout. */
MUST_USE bool git_return_checkout(const struct git_return *back, const char *name, const char *top);
MUST_USE bool git_return_checkout_settings(const struct git_return *back, const char *name);
MUST_USE bool git_return_index(const struct git_return *back, const char *name, const char *top);

MUST_USE bool git_add_stash(const struct git_return *back, const char *id, const char *message);
/* Whether the user has all that these commits, a line each, lead to. */
MUST_USE bool git_check_whole(const struct git_return *back, struct slice commits);

/* Whether git runs nothing, and writes nowhere else, because of it. `is_new_repository` allows what describes
 * one. */
bool git_setting_is_harmless(const struct setting *setting, bool is_new_repository);

/* disarm.c */
/* The folders in which git keeps a rebase, `am` or cherry-pick that is under way. It ends with NULL. */
extern const char *const git_sequences[];
bool git_sequence_runs_programs(const char *folder);
/* Sets aside whatever git would obey in a git folder that a jail made, and in those within it. */
void git_disarm(const struct run_folder *run, const char *folder, struct report *report);
/* Whether a folder is that of a worktree or submodule in one of the user's repositories. */
bool git_is_users_own(const struct run_folder *run, const char *folder);
/* Renames a file so that git does not find it, and says so. */
void git_set_aside(const char *path, struct report *report);
