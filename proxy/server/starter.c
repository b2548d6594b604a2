#include "starter.h"
#include "protocol.h"

#include "keygate/os/clock.h"
#include "keygate/os/roster.h"
#include "keygate/os/spawn.h"
#include "keygate/os/supervisor.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WATCH_MS = 10 };

/* Links are not followed, since an upgrade may point one elsewhere. */
static struct file_path program_path(void)
{
    struct file_path here = { "" };
    const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    return file_path_join(getcwd(here.text, sizeof here.text) ? here.text : "/", path ? path : "");
}

/* The launcher ends once it has an outcome, and so leaves the new server to init, as systemd needs. */
static void take_order(const struct starter *starter)
{
    int command = accept4(starter->socket, NULL, NULL, SOCK_CLOEXEC);
    pid_t launcher = command >= 0 ? fork() : -1;
    if (launcher == 0)
        launcher_main(starter, command);
    if (command >= 0)
        close(command);
    if (launcher > 0)
        waitpid(launcher, NULL, 0);
    else
        poll(NULL, 0, WATCH_MS); /* or the loop would spin */
}

/* A retired server with no successor ends by itself. If it hangs, its lock keeps out all commands and
 * servers. */
static bool is_left_hanging(millis *deadline)
{
    if (roster_self()->stage != PROCESS_RETIRED || roster_has_successor())
        *deadline = NEVER;
    else
        *deadline = millis_min(*deadline, clock_steady() + ROSTER_PATIENCE);
    return clock_steady() >= *deadline;
}

static _Noreturn void starter_main(const struct starter *starter)
{
    block_ending_signals(); /* a service manager, or a terminal, signals all of a service's processes */
    prctl(PR_SET_NAME, "keygate-starter");
    millis deadline = NEVER;
    for (bool is_at_root = chdir("/") == 0; is_at_root;) {
        bool is_in_charge = roster_self()->stage == PROCESS_IN_CHARGE;
        struct pollfd watched[] = { { starter->channel, 0, 0 },
                                    { is_in_charge ? starter->socket : -1, POLLIN, 0 } };
        poll(watched, COUNT_OF(watched), is_in_charge ? -1 : WATCH_MS);
        if (watched[0].revents || getppid() != starter->server)
            break;
        if (roster_self()->must_end || is_left_hanging(&deadline))
            kill(starter->server, SIGKILL);
        else if (watched[1].revents)
            take_order(starter);
    }
    _exit(EXIT_SUCCESS);
}

int starter_fork(const struct home *home, int socket, int lock, bool is_successor, struct error *error)
{
    int ends[2] = { -1, -1 };
    bool is_child_of_init = !is_successor && getppid() == 1 && !supervisor_socket()[0];
    struct starter starter = { .home = home,
                               .program = program_path(),
                               .server = getpid(),
                               .socket = socket,
                               .lock = lock,
                               .would_end_container = getpid() == 1 || is_child_of_init };
    pid_t pid = socket >= 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0) {
        close(ends[0]);
        if (is_successor)
            close(FD_LAUNCHER);
        starter.channel = ends[1];
        starter_main(&starter);
    }
    if (pid < 0)
        error_format_errno(error, "cannot start the process that listens on %s",
                           home_file(home, HOME_RESTART_SOCKET).text);
    int unneeded[] = { socket, ends[1], pid < 0 ? ends[0] : -1 };
    for (size_t i = 0; i < COUNT_OF(unneeded); i++) {
        if (unneeded[i] >= 0)
            close(unneeded[i]);
    }
    return pid < 0 ? -1 : ends[0];
}
