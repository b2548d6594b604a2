/* Starting a thread, or another program, with nothing of this one's that it was not meant to have. */
#pragma once

#include "keygate/base/compiler.h"

#include <pthread.h>
#include <signal.h>
#include <sys/types.h>

/* Starts a thread with all signals blocked, so that they go to the main thread. False with errno set. */
MUST_USE bool thread_start(pthread_t *thread, void *(*run)(void *), void *context);
/* Whether the caller is the thread that ran main(), and not one from thread_start(). In a server, that is the
 * control thread. */
bool thread_is_main(void);
/* Blocks SIGHUP, SIGINT and SIGTERM, and gives that set. */
sigset_t block_ending_signals(void);

/*
 * Starts `program` in a session of its own, and in `folder` unless that is NULL. Its descriptors are
 * `descriptors`, in order, where -1 stands for /dev/null. Gives -1 with errno set on failure.
 */
MUST_USE pid_t spawn(const char *program, const char *const arguments[], char *const environment[],
                     const char *folder, const int descriptors[], size_t count);
