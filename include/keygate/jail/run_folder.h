/*
 * What one run keeps on disk, in runs/ID of the state folder: the files that are mounted into its jail, and a
 * list of facts from which any process can end it. It is locked for as long as the jail may be alive.
 */
#pragma once

#include "keygate/jail/path.h"

#include "keygate/base/arena.h"

enum fact_kind {
    FACT_GIT = 'g',        /* the program */
    FACT_ROOT = 'r',       /* a folder that the jail can write */
    FACT_KNOWN = 'k',      /* the user's own, which the jail cannot write; `detail` is its identity */
    FACT_REPOSITORY = 'R', /* a git folder; `detail` holds its copies */
    FACT_CHECKOUT = 'c',   /* a checkout that the jail can write; `detail` is its git folder */
    FACT_HOOKS = 'h',      /* a folder of hooks; `detail` holds their copy */
    FACT_COVERED = 'x',    /* hidden, or shown as a stand-in */
    FACT_SNAPSHOT = 's',   /* a checkout; `detail` is the tree of its tracked files at the start */
};

struct fact {
    enum fact_kind kind;
    const char *path, *detail;
};

/* Zero it before use. */
struct run_folder {
    struct file_path path;
    int lock; /* 0 if there is none */
    struct {
        struct fact *items;
        size_t count;
    } facts;
    unsigned names_given;
    struct arena arena;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is declared */
#define FACTS_EACH(each, folder, wanted)                                        \
    for (const struct fact *each = run_folder_next(folder, NULL, wanted); each; \
         each = run_folder_next(folder, each, wanted))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The first fact of a kind after `last`, which may be NULL; or NULL. */
const struct fact *run_folder_next(const struct run_folder *folder, const struct fact *last,
                                   enum fact_kind kind);

/* Makes and locks the folder of a new run, under `runs`. */
MUST_USE bool run_folder_make(struct run_folder *folder, const char *runs, struct error *error);
/*
 * Locks another run's folder, and loads its facts, of which there are none if it never saved them. False if
 * that run is still going.
 */
MUST_USE bool run_folder_adopt(struct run_folder *folder, const char *path);
/* Unlocks the folder, and leaves it on disk. */
void run_folder_close(struct run_folder *folder);
/* Deletes the folder from the disk. */
void run_folder_remove(struct run_folder *folder);

/* A path in it that is not yet used. */
struct file_path run_folder_new_path(struct run_folder *folder);
/* Adds a fact, in memory until run_folder_save(). */
void run_folder_add(struct run_folder *folder, enum fact_kind kind, const char *path, const char *detail);
/* Adds a FACT_KNOWN with the identity of the file that is at `path` now. */
void run_folder_know(struct run_folder *folder, const char *path);
/* Whether the file at `path` is still the one that run_folder_know() saw. */
bool run_folder_knows(const struct run_folder *folder, const char *path);
/* The fact of this kind about `path`, or about any path for NULL. NULL if there is none. */
const struct fact *run_folder_find(const struct run_folder *folder, enum fact_kind kind, const char *path);
/* Whether the path is within a folder that the jail can write. */
bool run_folder_lets_write(const struct run_folder *folder, const char *path);

/* Writes the facts to disk. Call it before the command starts. */
MUST_USE bool run_folder_save(const struct run_folder *folder, struct error *error);
/* When the facts were written, which is just before the command started. */
struct timespec run_folder_saved_at(const struct run_folder *folder);
