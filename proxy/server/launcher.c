/* One restart. Until the new server has said that it serves, any failure kills it and leaves the old one be.
 */
#include "protocol.h"
#include "starter.h"

#include "keygate/os/roster.h"
#include "keygate/os/spawn.h"
#include "keygate/os/supervisor.h"
#include "keygate/server/restart.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* For each answer of the old server. A short --timeout must not have a busy one killed. */
enum { OLD_PATIENCE_MS = 60 * 1000 };

struct launch {
    const struct starter *starter;
    int command, old, new; /* channels */
    int patience;          /* for the new server to get ready, in milliseconds */
    pid_t pid;
    char pid_text[16];
    bool has_stopped_old;
    struct error error;
};

static bool read_order(struct launch *launch)
{
    const struct starter *starter = launch->starter;
    struct message order = message_receive(launch->command, (int)ROSTER_PATIENCE);
    uint64_t patience;
    if (order.kind != MESSAGE_BEGIN || !slice_to_number(slice_of(order.text.text), INT_MAX, &patience))
        return FAIL(&launch->error, "the order is malformed");
    launch->patience = (int)patience;
    if (starter->would_end_container)
        return FAIL(
            &launch->error,
            "the server is process 1 or was started by it, so its container or service would end with "
            "it. Restart that instead");
    return roster_descriptor() >= 0 || FAIL(&launch->error, "the server has no memory to share");
}

static bool open_channel(struct launch *launch, int *own, int *other)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL_ERRNO(&launch->error, "cannot open a channel");
    *own = ends[0];
    *other = ends[1];
    return true;
}

static bool call_old(struct launch *launch)
{
    int other;
    if (!open_channel(launch, &launch->old, &other))
        return false;
    bool ok = message_send(launch->starter->channel, MESSAGE_BEGIN, "", other);
    close(other);
    return ok || FAIL(&launch->error, "the server has ended");
}

static bool start_new(struct launch *launch)
{
    const struct starter *starter = launch->starter;
    const char *arguments[] = {
        starter->program.text,      "serve", "--home", starter->home->folder.text, "--config",
        starter->home->policy.text, NULL
    };
    int descriptors[FD_COUNT] = { -1,
                                  STDOUT_FILENO,
                                  STDERR_FILENO,
                                  [FD_RESTART_SOCKET] = starter->socket,
                                  [FD_HOME_LOCK] = starter->lock,
                                  [FD_ROSTER] = roster_descriptor() };
    if (!open_channel(launch, &launch->new, &descriptors[FD_LAUNCHER]))
        return false;
    if (setenv(TAKEOVER_VARIABLE, "1", 1) == 0 &&
        (!supervisor_socket()[0] || setenv("NOTIFY_SOCKET", supervisor_socket(), 1) == 0))
        launch->pid = spawn(arguments[0], arguments, environ, NULL, descriptors, FD_COUNT);
    if (launch->pid <= 0)
        return FAIL_ERRNO(&launch->error, "cannot run %s", arguments[0]);
    close(descriptors[FD_LAUNCHER]);
    snprintf(launch->pid_text, sizeof launch->pid_text, "%d", launch->pid);
    return true;
}

/* If the new one has ended, the next step finds out why. */
static bool pass_listeners(struct launch *launch)
{
    for (;;) {
        struct message message = message_receive(launch->old, OLD_PATIENCE_MS);
        if (message.kind == MESSAGE_ERROR)
            return FAIL(&launch->error, "%s", message.text.text);
        if (message.kind != MESSAGE_LISTENER && message.kind != MESSAGE_TERMS)
            return FAIL(&launch->error, "the server did not answer");
        IGNORE_RESULT(message_send(launch->new, message.kind, message.text.text, message.passed));
        if (message.passed >= 0)
            close(message.passed);
        if (message.kind == MESSAGE_TERMS)
            return true;
    }
}

static bool has_ended(int channel)
{
    return poll(&(struct pollfd){ channel, 0, 0 }, 1, 0) > 0;
}

/*
 * Returns how it ended. Once it has been named to systemd as the main process, its status is left for systemd
 * to collect, which would otherwise see no failure and start no other.
 */
static siginfo_t kill_new(struct launch *launch)
{
    siginfo_t end = { 0 };
    if (launch->pid > 0 && kill(launch->pid, SIGKILL) == 0)
        waitid(P_PID, (id_t)launch->pid, &end, WEXITED | (launch->has_stopped_old ? WNOWAIT : 0));
    launch->pid = 0;
    return end;
}

static bool explain_failure(struct launch *launch, const struct message *message)
{
    if (message->kind == MESSAGE_ERROR)
        return FAIL(&launch->error, "%s", message->text.text);
    if (!has_ended(launch->new))
        return FAIL(&launch->error, "the new program was not ready within %s",
                    duration_format(launch->patience).text);
    siginfo_t end = kill_new(launch);
    return end.si_code == CLD_EXITED
               ? FAIL(&launch->error, "the new program exited with status %d", end.si_status)
               : FAIL(&launch->error, "the new program was ended by signal %d", end.si_status);
}

/* An old one that has died is no obstacle, and one that hangs is killed. One that was told to stop refuses.
 */
static bool make_way(struct launch *launch, enum message_kind how)
{
    bool is_told = message_send(launch->old, how, launch->pid_text, -1);
    struct message message = message_receive(launch->old, is_told ? OLD_PATIENCE_MS : 0);
    if (message.kind == MESSAGE_ERROR)
        return FAIL(&launch->error, "%s", message.text.text);
    if (message.kind != MESSAGE_DONE && !has_ended(launch->starter->channel))
        kill(launch->starter->server, SIGKILL);
    launch->has_stopped_old = true;
    return true;
}

/* The old one's shutdown_timeout bounds this. The listeners stay open, so connections queue meanwhile. */
static bool stop_old(struct launch *launch)
{
    if (!make_way(launch, MESSAGE_WAITING))
        return false;
    IGNORE_RESULT(message_send(launch->command, (enum message_kind)RESTART_WAITING, "", -1));
    poll(&(struct pollfd){ launch->starter->channel, 0, 0 }, 1, -1);
    IGNORE_RESULT(message_send(launch->new, MESSAGE_GO, "", -1));
    return true;
}

static bool await_new(struct launch *launch)
{
    struct message message = message_receive(launch->new, launch->patience);
    if (message.kind == MESSAGE_WAITING) {
        if (!stop_old(launch))
            return false;
        message = message_receive(launch->new, -1); /* to kill a long migration would help nobody */
    }
    if (message.kind != MESSAGE_READY)
        return explain_failure(launch, &message);
    return launch->has_stopped_old || make_way(launch, MESSAGE_READY);
}

static bool put_new_in_charge(struct launch *launch)
{
    IGNORE_RESULT(message_send(launch->new, MESSAGE_GO, "", -1));
    struct message message = message_receive(launch->new, -1);
    return message.kind == MESSAGE_DONE || explain_failure(launch, &message);
}

_Noreturn void launcher_main(const struct starter *starter, int command)
{
    struct launch launch = { .starter = starter, .command = command };
    bool ok = read_order(&launch) && call_old(&launch) && start_new(&launch) && pass_listeners(&launch) &&
              await_new(&launch) && put_new_in_charge(&launch);
    if (!ok)
        kill_new(&launch);
    enum restart_report report = ok ? RESTART_DONE : launch.has_stopped_old ? RESTART_LOST : RESTART_FAILED;
    IGNORE_RESULT(
        message_send(command, (enum message_kind)report, ok ? launch.pid_text : launch.error.text, -1));
    _exit(EXIT_SUCCESS);
}

bool restart_order(int socket, millis patience)
{
    char text[24];
    snprintf(text, sizeof text, "%d", (int)millis_min(patience, INT_MAX));
    return message_send(socket, MESSAGE_BEGIN, text, -1);
}

enum restart_report restart_take_report(int socket, struct error *text)
{
    struct message message = message_receive(socket, -1);
    *text = message.text;
    return (enum restart_report)message.kind;
}
