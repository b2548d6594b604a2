/*
 * The runner's own process. Once the list of commands has ended it trusts the server no more. It forks for
 * each request, so a command that hangs holds up no other.
 */
#include "runner_internal.h"

#include "keygate/os/channel.h"
#include "keygate/os/command.h"
#include "keygate/os/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    POLL_MS = 10,
    SPARE_REQUESTS = 32, /* under way at once, beyond one for each command */
};

static bool send_report(int socket, enum runner_report report, const char *text, int passed)
{
    char message[1 + sizeof(struct error)] = { (char)report };
    struct slice words = slice_head(slice_of(text), sizeof message - 1);
    memcpy(message + 1, words.ptr, words.len);
    return channel_send(socket, (struct slice){ message, 1 + words.len }, passed);
}

/* The server gives a command up by closing its socket, or by ending. */
static bool is_given_up(int socket)
{
    struct pollfd watched[] = { { socket, POLLIN, 0 }, { RUNNER_CHANNEL, 0, 0 } };
    return poll(watched, COUNT_OF(watched), POLL_MS) > 0;
}

/* The pipe is made here: the server could pass a file instead, which `> /dev/stdout` would overwrite. */
static bool run_command(const char *const arguments[], const char *folder, int socket, struct error *error)
{
    int output;
    pid_t pid = command_start(arguments, folder, &output, error);
    if (pid < 0)
        return false;
    bool is_wanted = send_report(socket, RUNNER_STARTED, "", output);
    close(output);
    for (; is_wanted; is_wanted = !is_given_up(socket)) {
        enum command_state state = command_poll(pid, arguments[0], error);
        if (state != COMMAND_RUNNING)
            return state == COMMAND_SUCCEEDED;
    }
    command_kill(pid);
    return FAIL(error, "%s was given up", arguments[0]);
}

/* `request` is one of the allowed commands, so it has a folder and a program. */
static _Noreturn void serve_request(struct slice request, int socket)
{
    struct arena arena = { 0 };
    struct strings words = { 0 };
    struct error error = { "out of memory" };
    while (request.len > 0) {
        const char *word = slice_next(&request, '\0').ptr;
        ARENA_PUSH(&arena, &words, word);
    }
    ARENA_PUSH(&arena, &words, NULL);
    bool ok = !arena.failed && words.items && run_command(words.items + 1, words.items[0], socket, &error);
    send_report(socket, ok ? RUNNER_SUCCEEDED : RUNNER_FAILED, ok ? "" : error.text, -1);
    _exit(EXIT_SUCCESS);
}

static bool take_message(struct buffer *message, int *passed)
{
    buffer_truncate(message, 0);
    return channel_receive(RUNNER_CHANNEL, message, passed);
}

static bool take_allowed(struct allowed_commands *allowed, struct buffer *message)
{
    for (int none; take_message(message, &none);) {
        if (slice_equal(buffer_slice(message), END_OF_LIST))
            return channel_send(RUNNER_CHANNEL, END_OF_LIST, -1);
        if (!allowed_commands_add(allowed, buffer_slice(message)))
            break;
    }
    return false;
}

/* Says whether a process now serves it. */
static bool start_request(const struct allowed_commands *allowed, size_t under_way, struct slice request,
                          int socket)
{
    struct error error;
    if (fcntl(socket, F_SETFL, O_NONBLOCK) != 0)
        return false;
    if (!allowed_commands_have(allowed, request)) {
        error_format(&error, "the policy did not name that command when the server started");
    } else if (under_way >= allowed->count + SPARE_REQUESTS) {
        error_format(&error, "too many commands are running");
    } else {
        pid_t pid = fork();
        if (pid == 0)
            serve_request(request, socket);
        if (pid > 0)
            return true;
        error_format_errno(&error, "cannot start a process");
    }
    send_report(socket, RUNNER_FAILED, error.text, -1);
    return false;
}

_Noreturn void runner_main(void)
{
    struct allowed_commands allowed = { 0 };
    struct buffer message = { 0 };
    /* A service manager signals all of a service's processes, and a stopping server still reads sources. */
    block_ending_signals();
    prctl(PR_SET_NAME, "keygate-runner");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || !take_allowed(&allowed, &message))
        _exit(EXIT_FAILURE);
    size_t under_way = 0;
    for (int socket; take_message(&message, &socket);) {
        while (waitpid(-1, NULL, WNOHANG) > 0)
            under_way--;
        if (socket < 0)
            continue;
        under_way += start_request(&allowed, under_way, buffer_slice(&message), socket);
        close(socket);
    }
    _exit(EXIT_SUCCESS);
}
