#include "home_files.h"

#include "keygate/jail/init.h"
#include "keygate/jail/jail.h"
#include "keygate/jail/process.h"
#include "keygate/jail/resources.h"
#include "keygate/net/socket.h"
#include "keygate/os/channel.h"
#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHECK_EVERY_MS = 100 };

bool note_send(int channel, struct note note, int passed)
{
    return channel_send(channel, (struct slice){ (const char *)&note, sizeof note }, passed);
}

bool note_receive(int channel, struct note *note, int *passed)
{
    struct buffer message = { 0 };
    int fd;
    bool ok = channel_receive(channel, &message, &fd) && message.len == sizeof *note;
    if (ok)
        memcpy(note, buffer_slice(&message).ptr, sizeof *note);
    if (fd >= 0 && !(ok && passed))
        close(fd);
    if (passed)
        *passed = ok ? fd : -1;
    buffer_free(&message);
    return ok;
}

static void require(bool ok, const char *what)
{
    if (ok)
        return;
    notice("cannot %s: %s", what, strerror(errno));
    _exit(EXIT_FAILURE);
}

static void hand_out(unsigned kind, int fd)
{
    require(note_send(INIT_CHANNEL, (struct note){ kind, 0 }, fd), "reach keygate run");
    if (fd >= 0)
        close(fd);
}

/* A terminal of its own, in a session of its own: the user's is out of its reach, and so is the user's
 * process group. */
static int open_terminal(bool is_wanted)
{
    int master = -1, terminal = -1;
    require(setsid() >= 0 || getsid(0) == getpid(), "start a session");
    require(!is_wanted ||
                (openpty(&master, &terminal, NULL, NULL, NULL) == 0 && ioctl(terminal, TIOCSCTTY, 0) == 0),
            "open a terminal");
    hand_out(NOTE_TERMINAL, master);
    return terminal;
}

/* The environment goes on using the text. */
static void take_variables(void)
{
    static struct buffer text;
    struct error error;
    require(file_read_from(INIT_VARIABLES, "the variables", &text, &error), "read the command's variables");
    for (struct slice rest = buffer_slice(&text), variable; slice_take_until(&rest, '\0', &variable);)
        require(putenv((char *)variable.ptr) == 0, "set the command's variables");
}

static _Noreturn void become_command(char **command, unsigned terminals, int terminal)
{
    signal(SIGTTOU, SIG_IGN);
    require(setpgid(0, 0) == 0 && (terminal < 0 || tcsetpgrp(terminal, getpid()) == 0), "take the terminal");
    for (int i = 0; i < 3; i++)
        require(dup2(terminals & 1U << i ? terminal : INIT_STREAMS + i, i) >= 0,
                "set up the standard streams");
    home_files_write(INIT_HOME_FILES);
    take_variables();
    closefrom(INIT_CHANNEL);
    process_become((const char *const *)command, true);
}

/* When this process ends, the kernel ends all the others. */
static void reap(pid_t command)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid != command)
            continue;
        struct note note = { WIFSTOPPED(status) ? NOTE_STOPPED : NOTE_EXITED, process_exit_status(status) };
        if (!note_send(INIT_CHANNEL, note, -1) || note.kind == NOTE_EXITED)
            _exit(EXIT_SUCCESS);
    }
}

static void pass_signal(pid_t command, int terminal)
{
    struct note note;
    if (!note_receive(INIT_CHANNEL, &note, NULL))
        _exit(EXIT_FAILURE);
    /* The keyboard's signals go where a terminal would send them. */
    bool is_typed = note.value == SIGINT || note.value == SIGQUIT || note.value == SIGTSTP;
    pid_t foreground = is_typed && terminal >= 0 ? tcgetpgrp(terminal) : -1;
    if (kill(foreground > 1 ? -foreground : -command, note.value) != 0)
        kill(command, note.value);
}

static void end_if_past(const struct resources *limits)
{
    enum excess excess = resources_check(limits, getenv("HOME") ? getenv("HOME") : "");
    if (excess != EXCESS_NONE)
        _exit(note_send(INIT_CHANNEL, (struct note){ NOTE_EXCESS, (int)excess }, -1) ? EXIT_SUCCESS
                                                                                     : EXIT_FAILURE);
}

void init_main(char **arguments)
{
    struct endpoint proxy = { 0 };
    struct resources limits;
    struct note start;
    sigset_t children;
    errno = EINVAL;
    require(getpid() == 1 && arguments[0] &&
                slice_to_number(slice_of(arguments[1]), UINT64_MAX, &limits.memory) &&
                slice_to_number(slice_of(arguments[2]), UINT64_MAX, &limits.processes) && arguments[3] &&
                endpoint_parse(SLICE(JAIL_PROXY), &proxy),
            "be used outside `keygate run`");
    unsigned terminals = (unsigned)(arguments[0][0] - '0');
    require(filter_install(), "install the seccomp filter");
    int listener = socket_listen(&proxy);
    require(listener >= 0, "listen inside the jail");
    hand_out(NOTE_LISTENER, listener);
    hand_out(NOTE_NETWORK, open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
    hand_out(NOTE_PROCESS, (int)syscall(SYS_pidfd_open, getpid(), 0));
    resources_limit(&limits);
    require(prctl(PR_SET_DUMPABLE, 0) == 0, "keep the command from tracing this process");
    int terminal = open_terminal(terminals != 0);

    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &children, NULL);
    struct pollfd waited[] = { { INIT_CHANNEL, POLLIN, 0 },
                               { signalfd(-1, &children, SFD_CLOEXEC), POLLIN, 0 } };
    require(waited[1].fd >= 0 && note_receive(INIT_CHANNEL, &start, NULL), "start");
    pid_t command = fork();
    require(command >= 0, "start the command");
    if (command == 0)
        become_command(arguments + 3, terminals, terminal);
    for (int fd = INIT_STREAMS; fd <= INIT_PROGRAM; fd++)
        close(fd);

    millis next_check = clock_steady() + CHECK_EVERY_MS;
    for (struct signalfd_siginfo ended;;) {
        poll(waited, COUNT_OF(waited), CHECK_EVERY_MS);
        if (clock_steady() >= next_check) {
            end_if_past(&limits);
            next_check = clock_steady() + CHECK_EVERY_MS;
        }
        if (waited[1].revents && read(waited[1].fd, &ended, sizeof ended) > 0)
            reap(command);
        if (waited[0].revents)
            pass_signal(command, terminal);
    }
}
