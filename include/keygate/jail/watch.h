/*
 * What mounts cannot guard. Nothing can be mounted on a file that does not exist, and a mount vanishes when
 * its file is replaced from outside, as editors do. So those are looked at again while the command runs, by a
 * process that goes on even if `keygate run` is stopped or killed. If `keygate run` does not end the run,
 * that process does.
 */
#pragma once

#include "keygate/jail/ending.h"
#include "keygate/jail/layout.h"

struct watched {
    const char *path;
    enum watch_kind {
        WATCH_ABSENCE,
        WATCH_POINTER, /* a .git, which may only lead into one of the user's own git folders */
        WATCH_READ_ONLY,
        WATCH_HIDDEN,
    } kind;
    struct path_identity identity;
    int folder; /* the watcher's descriptor of where it is, which the jail may rename */
    bool is_reported;
};

struct watch {
    struct watched *items;
    size_t count;
    pid_t watcher; /* 0 if there is none */
    int report;
};

/* Adds a path to those that the watcher will look at. */
void watch_add(struct watch *watch, struct layout *layout, const char *real_path, enum watch_kind kind);
/* Makes the path read-only if it exists, and otherwise watches that it is not created. */
void watch_read_only(struct watch *watch, struct layout *layout, const char *path, struct report *report);

/*
 * Starts the watcher, which ends the jail if something hidden comes into view. `jail` is a pidfd of the
 * jail's first process.
 */
MUST_USE bool watch_start(struct watch *watch, const struct run_folder *run, int jail, struct error *error);
/* A descriptor that hangs up when the watcher is gone. The jail must then not go on. */
int watch_descriptor(const struct watch *watch);
/* Once the jail has ended: collects the warnings. False if something hidden came into view, or may have. */
MUST_USE bool watch_finish(struct watch *watch, struct report *report);
/* Waits for the watcher to exit. Call it once the run has been ended. */
void watch_dismiss(struct watch *watch);
