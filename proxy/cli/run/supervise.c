#include "supervise.h"

#include "keygate/jail/init.h"
#include "keygate/jail/process.h"
#include "keygate/jail/terminal.h"
#include "keygate/os/notice.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TICK_MS = 100, RUNNING = -1, STATUS_KILLED = STATUS_SIGNALLED + SIGKILL };

static int catch_signals(bool with_job_control)
{
    static const int caught[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGCHLD };
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaddset(&set, caught[i]);
    if (with_job_control)
        sigaddset(&set, SIGTSTP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool send_signal(const struct launched *launched, int signal)
{
    return note_send(launched->channel, (struct note){ NOTE_SIGNAL, signal }, -1);
}

/* Has a signal that is being caught take its usual course. */
static void suffer(int signal, bool with_group)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    kill(with_group ? 0 : getpid(), signal);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

void supervise_interrupt_group(void)
{
    suffer(SIGINT, true);
}

/*
 * The shell is waiting for this process, or for a script around it, so those must stop for the job to. Others
 * are signalled only for a key that the user pressed, never at the jail's own wish.
 */
static void stop_with_command(struct terminal *terminal, const struct launched *launched)
{
    terminal_release(terminal);
    suffer(SIGTSTP, terminal->saw_suspend_key);
    terminal->saw_suspend_key = false;
    send_signal(launched, SIGCONT);
}

struct supervision {
    struct launched *launched;
    struct terminal terminal;
    bool was_told_to_stop;
    const char *excess;
};

static void pass_signals(struct supervision *supervision, int signals)
{
    for (struct signalfd_siginfo caught; read(signals, &caught, sizeof caught) == sizeof caught;) {
        supervision->was_told_to_stop |= caught.ssi_signo == SIGTSTP;
        supervision->terminal.saw_interrupt_key |= caught.ssi_signo == SIGINT && caught.ssi_code == SI_KERNEL;
        if (caught.ssi_signo == SIGWINCH)
            terminal_copy_size(&supervision->terminal);
        else if (caught.ssi_signo != SIGCHLD)
            send_signal(supervision->launched, (int)caught.ssi_signo);
    }
}

static int hear_from_jail(struct supervision *supervision)
{
    struct note note;
    if (!note_receive(supervision->launched->channel, &note, NULL))
        return STATUS_KILLED;
    if (note.kind == NOTE_EXCESS) {
        supervision->excess =
            note.value == EXCESS_OF_MEMORY ? "more memory than --memory" : "more processes than --processes";
        return STATUS_FAILED;
    }
    if (note.kind == NOTE_STOPPED && (supervision->terminal.is_raw || supervision->was_told_to_stop))
        stop_with_command(&supervision->terminal, supervision->launched);
    supervision->was_told_to_stop = false;
    return note.kind == NOTE_EXITED ? note.value & 0xff : RUNNING;
}

int supervise_jailed(struct run_link *link, struct launched *launched, const struct watch *watch,
                     bool *was_interrupted)
{
    struct supervision supervision = { .launched = launched };
    int signals = catch_signals(true);
    terminal_open(&supervision.terminal, launched->terminal);
    int status = note_send(launched->channel, (struct note){ NOTE_START, 0 }, -1) ? RUNNING : STATUS_FAILED;
    while (status == RUNNING) {
        /* The watcher also ends after the jail does, so it is looked at first and heeded second. */
        enum { SIGNALS, WATCHER, JAIL, SERVER, FILES, TERMINAL = FILES + STREAMS };
        struct pollfd waited[TERMINAL + 2] = {
            [SIGNALS] = { signals, POLLIN, 0 },
            [WATCHER] = { watch_descriptor(watch), 0, 0 },
            [JAIL] = { launched->channel, POLLIN, 0 },
            [SERVER] = { run_link_descriptor(link), POLLIN, 0 },
        };
        terminal_prepare(&supervision.terminal, waited + TERMINAL);
        streams_prepare(&launched->streams, waited + FILES);
        poll(waited, COUNT_OF(waited), TICK_MS);
        streams_carry(&launched->streams, waited + FILES);
        terminal_relay(&supervision.terminal, waited + TERMINAL);
        if (waited[SIGNALS].revents)
            pass_signals(&supervision, signals);
        if (waited[JAIL].revents)
            status = hear_from_jail(&supervision);
        else if (waited[WATCHER].revents)
            status = STATUS_KILLED; /* with bubblewrap, or by us in a moment */
        run_link_tend(link, waited[SERVER].revents);
    }
    *was_interrupted = supervision.terminal.saw_interrupt_key && status == STATUS_SIGNALLED + SIGINT;
    launch_finish(launched);
    terminal_close(&supervision.terminal);
    if (supervision.excess)
        notice("the command was ended, since it had %s allows", supervision.excess);
    if (launched->streams.failure) {
        notice("cannot write the command's output: %s", strerror(launched->streams.failure));
        status = status ? status : STATUS_FAILED;
    }
    close(signals);
    return status;
}

static _Noreturn void become_command(pid_t parent, struct strings variables, const char *const command[])
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent || clearenv() != 0)
        _exit(STATUS_FAILED);
    for (size_t i = 0; i < variables.count; i++)
        putenv((char *)variables.items[i]);
    process_become(command, false);
}

int supervise_unjailed(struct run_link *link, struct strings variables, const char *const command[])
{
    int signals = catch_signals(false), status;
    pid_t parent = getpid(), pid = fork();
    if (pid == 0)
        become_command(parent, variables, command);
    if (pid < 0) {
        notice("cannot start the command: %s", strerror(errno));
        return STATUS_FAILED;
    }
    while (waitpid(pid, &status, WNOHANG) != pid) {
        struct pollfd waited[] = { { signals, POLLIN, 0 }, { run_link_descriptor(link), POLLIN, 0 } };
        poll(waited, COUNT_OF(waited), TICK_MS);
        run_link_tend(link, waited[1].revents);
        /* What the kernel sends, as for Ctrl-C, has reached the command too. */
        for (struct signalfd_siginfo caught; read(signals, &caught, sizeof caught) == sizeof caught;) {
            if (caught.ssi_code != SI_KERNEL && caught.ssi_signo != SIGCHLD)
                kill(pid, (int)caught.ssi_signo);
        }
    }
    close(signals);
    return process_exit_status(status);
}
