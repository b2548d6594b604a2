#include "keygate/os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

bool thread_start(pthread_t *thread, void *(*run)(void *), void *context)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = failure;
    return failure == 0;
}

bool thread_is_main(void)
{
    return gettid() == getpid();
}

sigset_t block_ending_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

/* They go through spare numbers first, since one's target may be another's source. */
static int arrange(posix_spawn_file_actions_t *actions, const int descriptors[], size_t count)
{
    int spare = (int)count, failure = 0;
    for (size_t i = 0; i < count; i++)
        spare = descriptors[i] >= spare ? descriptors[i] + 1 : spare;
    for (int i = 0; i < (int)count && !failure; i++)
        failure = descriptors[i] < 0
                      ? posix_spawn_file_actions_addopen(actions, spare + i, "/dev/null", O_RDWR, 0)
                      : posix_spawn_file_actions_adddup2(actions, descriptors[i], spare + i);
    for (int i = 0; i < (int)count && !failure; i++)
        failure = posix_spawn_file_actions_adddup2(actions, spare + i, i);
    return failure ? failure : posix_spawn_file_actions_addclosefrom_np(actions, (int)count);
}

pid_t spawn(const char *program, const char *const arguments[], char *const environment[], const char *folder,
            const int descriptors[], size_t count)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    pid_t pid = -1;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE); /* which keygate ignores */
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int failure = arrange(&actions, descriptors, count);
    if (!failure && folder)
        failure = posix_spawn_file_actions_addchdir_np(&actions, folder);
    if (!failure)
        failure = posix_spawn(&pid, program, &actions, &attributes, (char *const *)arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = failure;
    return failure ? -1 : pid;
}
