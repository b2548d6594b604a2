/* What follows a jail's end, however that came about: its work comes back, and what it planted is disarmed.
 */
#pragma once

#include "keygate/jail/run_folder.h"

/* A line for each. */
struct report {
    struct buffer warnings, notes;
};

/* Adds a line to the warnings. */
PRINTF_LIKE(2, 3) void report_warning(struct report *report, const char *format, ...);
/* Adds a line to the notes. */
PRINTF_LIKE(2, 3) void report_note(struct report *report, const char *format, ...);
/* Frees both lists. */
void report_free(struct report *report);

/*
 * Brings the run's work back, and closes its folder. False if some could not be brought back, and then the
 * folder stays for the next try.
 */
MUST_USE bool ending_finish(struct run_folder *run, struct report *report);
/* Ends the runs in `runs` whose processes have gone, and then makes a folder for a new one. */
MUST_USE bool ending_begin_next(const char *runs, struct run_folder *run, struct report *report,
                                struct error *error);
/*
 * For the watcher: waits until `keygate run` releases the run's folder, and ends the run if it did not. The
 * warnings are saved for the next run to show.
 */
void ending_stand_by(const char *folder, struct slice warnings);

/* ending_search.c */
struct ending_search {
    const struct run_folder *run;
    struct report *report;
    struct timespec start;
    struct strings pointers, disarmed; /* new .git files and links, and new git folders */
    struct buffer runs_later;
    size_t runs_later_count;
    struct arena arena;
};

/* Disarms new repositories at any depth, and lists changed files that run later. */
void ending_search_folders(struct ending_search *search);
/* Once new submodules and worktrees have come back, sets aside each new .git that leads anywhere else. */
void ending_check_pointers(const struct ending_search *search);
