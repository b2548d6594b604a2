#include "server_start.h"
#include "target.h"

#include "keygate/jail/process.h"
#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RETRY_MS = 5 };
#define START_PATIENCE (40 * SECOND)

static void show_end_of(const char *path, off_t from)
{
    struct buffer text = { .cap = SIZE_MAX };
    struct error error;
    if (!file_read(path, &text, &error))
        notice("%s", error.text);
    for (struct slice rest = slice_from(buffer_slice(&text), (size_t)from); rest.len > 0;) {
        struct slice line = slice_next(&rest, '\n');
        slice_skip(&line, SLICE("keygate: "));
        notice("%.*s", SLICE_ARG(line));
    }
    buffer_free(&text);
}

/* Several commands may start one at once. All but one of those servers end, and any command can use the last.
 */
static enum status start_server(const struct home *home, int *channel)
{
    struct file_path log = home_file(home, HOME_SERVER_LOG), self;
    int out = open(log.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), status = 0;
    off_t from = lseek(out, 0, SEEK_END);
    unsetenv(TOKEN_VARIABLE); /* the server outlives this command, and hands its variables to sources */
    const char *arguments[] = { self.text,  "serve",           "--home", home->folder.text,
                                "--config", home->policy.text, NULL };
    pid_t pid = out >= 0 && realpath("/proc/self/exe", self.text)
                    ? spawn(arguments[0], arguments, environ, NULL, (const int[]){ -1, out, out }, 3)
                    : -1;
    struct error error;
    error_format_errno(&error, "cannot start a server that writes to %s", log.text);
    if (out >= 0)
        close(out);
    if (pid < 0)
        return failure(&error);

    bool has_ended = false;
    for (millis deadline = clock_steady() + START_PATIENCE;
         (*channel = home_socket_connect(home, SOCKET_FOR_RUNS)) < 0 && !has_ended &&
         clock_steady() < deadline;
         poll(NULL, 0, RETRY_MS))
        has_ended = waitpid(pid, &status, WNOHANG) == pid;
    struct ucred server = { 0 };
    getsockopt(*channel, SOL_SOCKET, SO_PEERCRED, &server, &(socklen_t){ sizeof server });
    if (server.pid == pid)
        notice("started a server, which stays until `keygate stop` (process %d; its messages go to %s)", pid,
               log.text);
    if (*channel >= 0)
        return STATUS_DONE;
    show_end_of(log.text, from);
    notice("no server could be started, so nothing was done");
    return process_exit_status(status) == STATUS_USAGE ? STATUS_USAGE : STATUS_FAILED;
}

enum status server_connect(const struct home *home, int *channel)
{
    *channel = home->remote ? -1 : home_socket_connect(home, SOCKET_FOR_RUNS);
    return home->remote || *channel >= 0 ? STATUS_DONE : start_server(home, channel);
}
