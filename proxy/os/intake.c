#include "keygate/os/intake.h"

#include "keygate/os/clock.h"
#include "keygate/os/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

enum { GLANCE_MS = 10 };

struct reader {
    const struct intake *intake;
    const char *name;
    millis deadline;
    int fd;
    bool has_ended;
};

/* Takes what has come, after waiting a moment for it. */
static bool glance(struct reader *reader, struct error *error)
{
    struct buffer *out = reader->intake->out;
    char bytes[4096];
    ssize_t got = poll(&(struct pollfd){ reader->fd, POLLIN, 0 }, !reader->has_ended, GLANCE_MS);
    if (got > 0) {
        while (!out->failed && (got = read(reader->fd, bytes, sizeof bytes)) > 0)
            buffer_add(out, (struct slice){ bytes, (size_t)got });
        reader->has_ended = got == 0;
    }
    explicit_bzero(bytes, sizeof bytes);
    if ((got < 0 && errno != EAGAIN && errno != EINTR) || (out->failed && !out->is_over_cap))
        return FAIL_ERRNO(error, "cannot read %s", reader->name);
    return !out->failed || FAIL(error, "%s gave more than %zu KiB", reader->name, out->cap / 1024);
}

static bool has_time(const struct reader *reader, struct error *error)
{
    return (!*reader->intake->is_cancelled && clock_steady() < reader->deadline) ||
           FAIL(error, "%s did not finish within %s", reader->name,
                duration_format(reader->intake->timeout).text);
}

bool intake_file(const struct intake *intake, const char *path, struct error *error)
{
    struct reader reader = { intake, path, clock_steady() + intake->timeout,
                             open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC), false };
    if (reader.fd < 0)
        return FAIL_ERRNO(error, "cannot read %s", path);
    bool ok = true;
    while (ok && !reader.has_ended)
        ok = has_time(&reader, error) && glance(&reader, error);
    close(reader.fd);
    return ok;
}

/* Its end is awaited, and not the pipe's, which an agent that it has started may hold open. */
static bool hear_out(struct reader *reader, pid_t pid, struct error *error)
{
    enum command_state state;
    while ((state = command_poll(pid, reader->name, error)) == COMMAND_RUNNING) {
        if (!has_time(reader, error) || !glance(reader, error)) {
            command_kill(pid);
            return false;
        }
    }
    return state == COMMAND_SUCCEEDED && (reader->has_ended || glance(reader, error));
}

bool intake_command(const struct intake *intake, const char *const arguments[], const char *folder,
                    struct error *error)
{
    struct reader reader = { intake, arguments[0], clock_steady() + intake->timeout, -1, false };
    pid_t pid = command_start(arguments, folder, &reader.fd, error);
    if (pid < 0)
        return false;
    bool ok = hear_out(&reader, pid, error);
    close(reader.fd);
    return ok;
}

/* As hear_out(). The reader has no descriptor until the first report brings one. */
static bool hear_out_runner(struct reader *reader, int socket, struct error *error)
{
    enum runner_report report = RUNNER_STARTED;
    while (report == RUNNER_STARTED) {
        if (!has_time(reader, error))
            return false;
        if (poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, 0) > 0)
            report = runner_take_report(socket, &reader->fd, error);
        else if (!glance(reader, error))
            return false;
    }
    return report == RUNNER_SUCCEEDED && (reader->has_ended || glance(reader, error));
}

bool intake_from_runner(const struct intake *intake, const struct runner *runner,
                        struct runner_command command, struct error *error)
{
    struct reader reader = { intake, command.words.items[0], clock_steady() + intake->timeout, -1, false };
    int socket = runner_ask(runner, command, error);
    if (socket < 0)
        return false;
    bool ok = hear_out_runner(&reader, socket, error);
    close(socket);
    if (reader.fd >= 0)
        close(reader.fd);
    return ok;
}
