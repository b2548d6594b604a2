/* The server's side of the runner. runner_process.c is the other. */
#include "runner_internal.h"

#include "keygate/os/channel.h"
#include "keygate/os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct runner {
    int channel; /* -1 if there is no process */
    struct allowed_commands allowed;
};

bool allowed_commands_add(struct allowed_commands *allowed, struct slice message)
{
    struct slice copy = { arena_string(&allowed->arena, message), message.len };
    ARENA_PUSH(&allowed->arena, allowed, copy);
    return !allowed->arena.failed;
}

bool allowed_commands_have(const struct allowed_commands *allowed, struct slice message)
{
    for (size_t i = 0; i < allowed->count; i++) {
        if (slice_equal(allowed->items[i], message))
            return true;
    }
    return false;
}

static struct buffer message_of(struct runner_command command)
{
    struct buffer message = { 0 };
    buffer_add_text(&message, command.folder);
    buffer_add_byte(&message, '\0');
    for (size_t i = 0; i < command.words.count; i++) {
        buffer_add_text(&message, command.words.items[i]);
        buffer_add_byte(&message, '\0');
    }
    return message;
}

/* A new program, since a copy of this process would have its keys. */
static bool start_process(struct runner *runner)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    runner->channel = ends[0];
    int descriptors[] = { -1, -1, STDERR_FILENO, [RUNNER_CHANNEL] = ends[1] };
    pid_t pid = spawn("/proc/self/exe", (const char *[]){ "keygate", RUNNER_ARGUMENT, NULL }, environ, NULL,
                      descriptors, COUNT_OF(descriptors));
    close(ends[1]);
    return pid > 0;
}

static bool send_allowed(const struct runner *runner)
{
    for (size_t i = 0; i < runner->allowed.count; i++) {
        if (!channel_send(runner->channel, runner->allowed.items[i], -1))
            return false;
    }
    char answer;
    errno = EPIPE; /* if it ends instead of answering */
    return channel_send(runner->channel, END_OF_LIST, -1) && recv(runner->channel, &answer, 1, 0) == 1;
}

struct runner *runner_start(const struct runner_command commands[], size_t count, struct error *error)
{
    struct runner *runner = calloc(1, sizeof *runner);
    bool ok = runner;
    if (ok)
        runner->channel = -1;
    for (size_t i = 0; ok && i < count; i++) {
        struct buffer message = message_of(commands[i]);
        ok = !message.failed && allowed_commands_add(&runner->allowed, buffer_slice(&message));
        buffer_free(&message);
    }
    /* From then on, a runner that has stopped reading must not hold up a thread of the server. */
    if (ok && count > 0)
        ok =
            start_process(runner) && send_allowed(runner) && fcntl(runner->channel, F_SETFL, O_NONBLOCK) == 0;
    if (ok)
        return runner;
    error_format_errno(error, "cannot start the process that runs commands");
    runner_stop(runner);
    return NULL;
}

void runner_stop(struct runner *runner)
{
    if (!runner)
        return;
    if (runner->channel >= 0)
        close(runner->channel);
    arena_free(&runner->allowed.arena);
    free(runner);
}

bool runner_allows(const struct runner *runner, struct runner_command command)
{
    struct buffer message = message_of(command);
    /* Without memory it is not known, and the runner has the last word in any case. */
    bool allows = message.failed || allowed_commands_have(&runner->allowed, buffer_slice(&message));
    buffer_free(&message);
    return allows;
}

int runner_ask(const struct runner *runner, struct runner_command command, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        error_format_errno(error, "cannot run %s", command.words.items[0]);
        return -1;
    }
    struct buffer message = message_of(command);
    bool ok = !message.failed && channel_send(runner->channel, buffer_slice(&message), ends[1]);
    if (!ok && (errno == EPIPE || errno == ECONNRESET))
        error_format(error, "the process that runs commands has ended; restart the server");
    else if (!ok)
        error_format_errno(error, "cannot run %s", command.words.items[0]);
    buffer_free(&message);
    close(ends[1]);
    if (!ok)
        close(ends[0]);
    return ok ? ends[0] : -1;
}

enum runner_report runner_take_report(int socket, int *output, struct error *error)
{
    struct buffer message = { 0 };
    enum runner_report report = RUNNER_FAILED;
    int passed;
    if (channel_receive(socket, &message, &passed)) {
        struct slice text = slice_from(buffer_slice(&message), 1);
        report = (enum runner_report)buffer_slice(&message).ptr[0];
        error_format(error, "%.*s", SLICE_ARG(text));
    } else {
        error_format(error, "the process that runs commands did not answer");
    }
    if (passed >= 0)
        *output = passed;
    buffer_free(&message);
    return report;
}
