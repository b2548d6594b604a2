/* Reading a key without showing it. */
#include "cli/ask.h"

#include "keygate/base/encoding.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

enum { INPUT_MAX = 64 * 1024, TERMINAL_LINE_MAX = 4096 };

static void interrupt_read(int signal)
{
    (void)signal;
}

/* Ctrl-C only interrupts the read, so that echo is always put back. */
static bool read_line_unseen(const char *prompt, struct buffer *line, struct error *error)
{
    struct termios before, quiet;
    struct sigaction old_action;
    if (tcgetattr(STDIN_FILENO, &before) != 0)
        return FAIL_ERRNO(error, "cannot use the terminal");
    quiet = before;
    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    sigaction(SIGINT, &(struct sigaction){ .sa_handler = interrupt_read }, &old_action);
    tcsetattr(STDIN_FILENO, TCSANOW, &quiet);
    fputs(prompt, stderr);

    char *room = buffer_reserve(line, INPUT_MAX);
    ssize_t got = room ? read(STDIN_FILENO, room, INPUT_MAX) : -1;
    bool interrupted = got < 0 && errno == EINTR;
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &before); /* drops further pasted lines, which the shell would run */
    sigaction(SIGINT, &old_action, NULL);
    if (got < 0)
        return FAIL(error, interrupted ? "interrupted" : "cannot read the terminal");
    buffer_commit(line, (size_t)got);
    return got < TERMINAL_LINE_MAX || FAIL(error, "a terminal cuts a line this long; pipe the key in");
}

bool input_read_hidden(json_t *input, const char *prompt, struct error *error)
{
    struct buffer text = { .sensitive = true, .cap = INPUT_MAX };
    bool ok =
        (isatty(STDIN_FILENO) ? read_line_unseen(prompt, &text, error)
                              : file_read_from(STDIN_FILENO, "standard input", &text, error)) &&
        (utf8_is_valid(buffer_slice(&text)) ||
         FAIL(error, "the input is not UTF-8 text; if it is a DER or PKCS#12 file, convert it to PEM")) &&
        (json_object_set_new(input, "value", json_stringn(buffer_slice(&text).ptr, text.len)) == 0 ||
         FAIL(error, "out of memory"));
    buffer_free(&text);
    return ok;
}
