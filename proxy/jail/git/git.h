/*
 * Running git outside the jail. It gets no hooks, no network and none of the user's global settings. It is
 * aimed only at the user's own git folder, or at a copy that git_make_inert() has been through.
 */
#pragma once

#include "jail/tree.h"

struct git {
    const char *program;
    const char *folder;                /* the git folder, or NULL for none */
    const char *objects, *index, *top; /* where those are, or NULL */
    struct error *error;
};

#define GIT_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define GIT(git, input, out, ...) git_run(git, input, out, GIT_WORDS(__VA_ARGS__))

/* Replaces the content of `out`, which may be NULL, with what git prints. */
MUST_USE bool git_run(const struct git *git, struct slice input, struct buffer *out,
                      const char *const words[]);
/* The same with descriptors, where -1 stands for nothing. */
MUST_USE bool git_run_on(const struct git *git, int input, int output, const char *const words[]);

/* Whether git would take the folder for a repository, or could once a file in it is mended. */
bool git_is_folder(const struct listing *listing);
bool git_is_id(struct slice text);
/* Where a file of one line leads, such as .git in a worktree. `lead` comes before the path. */
MUST_USE bool git_follow(const char *file, struct slice lead, struct file_path *target);
/* Where a .git leads, be it a folder, a file or a link. */
MUST_USE bool git_locate(const char *top, struct file_path *folder);
/* The folder that a worktree's git folder shares with others; or else that folder itself. */
struct file_path git_common_folder(const char *folder);

/* Each part is followed by NUL, or for the key by a line end. */
struct setting {
    struct slice scope, origin, key, value;
};

/* For git_take_setting(): those of one file, without what it includes. A missing file has none. */
MUST_USE bool git_list_settings(const struct git *git, const char *file, struct buffer *out);
/* The same for all that the user's own git would read in a folder. */
MUST_USE bool git_list_all_settings(const char *program, const char *folder, struct buffer *out);
MUST_USE bool git_take_setting(struct slice *rest, struct setting *setting);
/* As a section of its own. */
void git_write_setting(const struct setting *setting, struct buffer *out);
/* `patterns` ends with NULL. */
bool git_key_matches(struct slice key, const char *const patterns[]);

/*
 * Moves a copy's configuration to COPY.config, unless that was done before, and leaves it one that only tells
 * the format of `model`'s.
 */
MUST_USE bool git_make_inert(const struct git *git, const char *copy, const char *model);
