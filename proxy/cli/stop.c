#include "command.h"
#include "print.h"
#include "server_start.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel says who listens, so the number is right in this process's namespace too. */
bool server_stop(int socket, struct error *error)
{
    struct ucred server = { 0 };
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &server, &(socklen_t){ sizeof server });
    int process = (int)syscall(SYS_pidfd_open, server.pid, 0);
    bool ok = (process >= 0 && syscall(SYS_pidfd_send_signal, process, SIGTERM, NULL, 0) == 0) ||
              FAIL_ERRNO(error, "cannot signal the server, process %d", server.pid);
    if (ok)
        poll(&(struct pollfd){ process, POLLIN, 0 }, 1, -1);
    if (process >= 0)
        close(process);
    return ok;
}

/* What a full disk has kept the server from writing goes with it, so the user must hear of that. */
static void warn_of_losses(const struct home *home)
{
    struct admin_reply reply = { 0 };
    struct error ignored; /* it is to be stopped all the same */
    if (admin_send(home, &(struct admin_call){ .method = "GET", .path = "/v1/status" }, &reply, &ignored))
        print_warnings(reply.body);
    json_decref(reply.body);
}

static enum status run(const struct invocation *invocation)
{
    struct error error;
    if (!home_check(&invocation->home, &error))
        return failure(&error);
    int socket = home_socket_connect(&invocation->home, SOCKET_FOR_ADMIN);
    bool was_running = socket >= 0;
    if (was_running)
        warn_of_losses(&invocation->home);
    bool ok = !was_running || server_stop(socket, &error);
    if (was_running)
        close(socket);
    if (!ok)
        return failure(&error);
    if (invocation->json) {
        json_t *report = json_pack("{sb}", "stopped", was_running);
        print_json(report);
        json_decref(report);
    } else {
        say("%s", was_running ? "Stopped the server." : "keygate is not running.");
    }
    return STATUS_DONE;
}

const struct command stop_command = {
    .name = "stop",
    .summary = "Stop the running server",
    .details =
        "It returns once open requests have finished, or shutdown_timeout has passed. Run it again to stop at once.",
    .example = "keygate stop",
    .run = run,
};
