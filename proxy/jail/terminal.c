#include "keygate/jail/terminal.h"

#include "keygate/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { PIECE = 16 * 1024, LEFT_OVER_PIECES = 64 };

void terminal_copy_size(const struct terminal *terminal)
{
    struct winsize size;
    if (terminal->master >= 0 && ioctl(terminal->user, TIOCGWINSZ, &size) == 0)
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

/* A terminal that does not control this process has no foreground to be out of. */
static bool is_in_foreground(const struct terminal *terminal)
{
    pid_t foreground = tcgetpgrp(terminal->user);
    return foreground < 0 || foreground == getpgrp();
}

void terminal_open(struct terminal *terminal, int master)
{
    int screen = isatty(STDOUT_FILENO) ? STDOUT_FILENO : isatty(STDERR_FILENO) ? STDERR_FILENO : STDIN_FILENO;
    *terminal = (struct terminal){ .master = master, .user = screen, .has_keyboard = isatty(STDIN_FILENO) };
    terminal->is_interactive = terminal->has_keyboard && screen == STDOUT_FILENO;
    if (master < 0)
        return;
    /* In the background, the user's terminal is in the shell's line editor's modes. */
    struct termios modes;
    if (tcgetattr(terminal->is_interactive && is_in_foreground(terminal) ? screen : master, &modes) == 0) {
        if (!terminal->is_interactive) {
            modes.c_lflag |= EXTPROC; /* lines arrive edited and echoed */
            modes.c_oflag &= ~(tcflag_t)OPOST;
        }
        tcsetattr(master, TCSANOW, &modes);
    }
    fcntl(master, F_SETFL, O_NONBLOCK);
    terminal_copy_size(terminal);
}

static void make_raw(struct terminal *terminal)
{
    if (terminal->is_raw || tcgetattr(terminal->user, &terminal->modes) != 0)
        return;
    struct termios raw = terminal->modes;
    cfmakeraw(&raw);
    terminal->is_raw = tcsetattr(terminal->user, TCSADRAIN, &raw) == 0;
    terminal_copy_size(terminal);
}

/* Unread input is dropped: it may be the terminal's answer to something that the jail printed, meant for the
 * shell. */
static void restore(struct terminal *terminal)
{
    if (terminal->is_raw || terminal->is_muted)
        tcsetattr(terminal->user, TCSAFLUSH, &terminal->modes);
    else if (terminal->master >= 0 && is_in_foreground(terminal))
        tcflush(terminal->user, TCIFLUSH);
    terminal->is_raw = terminal->is_muted = false;
}

/* As for a password. */
static void follow_echo(struct terminal *terminal)
{
    struct termios inside;
    if (tcgetattr(terminal->master, &inside) != 0 || !(inside.c_lflag & ECHO) == terminal->is_muted)
        return;
    if (!terminal->is_muted && tcgetattr(terminal->user, &terminal->modes) != 0)
        return;
    struct termios modes = terminal->modes;
    terminal->is_muted = !terminal->is_muted;
    modes.c_lflag &= terminal->is_muted ? ~(tcflag_t)ECHO : modes.c_lflag;
    tcsetattr(terminal->user, TCSANOW, &modes);
}

/* A pager further down the pipeline shows itself by leaving line mode, and the keys are then its own. */
static bool may_read_keys(struct terminal *terminal)
{
    struct termios modes;
    if (!terminal->has_keyboard || !is_in_foreground(terminal))
        return false;
    if (!terminal->is_interactive && (tcgetattr(STDIN_FILENO, &modes) != 0 || !(modes.c_lflag & ICANON)))
        return false;
    (terminal->is_interactive ? make_raw : follow_echo)(terminal);
    return true;
}

void terminal_prepare(struct terminal *terminal, struct pollfd waited[2])
{
    bool reads = terminal->master >= 0 && may_read_keys(terminal) && terminal->typed.len == 0;
    waited[0] = (struct pollfd){ reads ? STDIN_FILENO : -1, POLLIN, 0 };
    waited[1] = (struct pollfd){ terminal->master, terminal->typed.len > 0 ? POLLIN | POLLOUT : POLLIN, 0 };
}

/* False if there was nothing. */
static bool show_output(const struct terminal *terminal)
{
    char piece[PIECE];
    ssize_t len = read(terminal->master, piece, sizeof piece);
    for (ssize_t done = 0, step = 0; done < len && (step >= 0 || errno == EAGAIN);
         done += step > 0 ? step : 0) {
        poll(&(struct pollfd){ terminal->user, POLLOUT, 0 }, 1, -1);
        step = write(terminal->user, piece + done, (size_t)(len - done));
    }
    return len > 0;
}

static void read_keys(struct terminal *terminal, short events)
{
    struct termios modes;
    char *room = buffer_reserve(&terminal->typed, PIECE);
    ssize_t len = room ? read(STDIN_FILENO, room, PIECE) : -1;
    if (len > 0) {
        struct slice keys = { room, clipboard_filter(&terminal->clipboard, room, (size_t)len) };
        buffer_commit(&terminal->typed, keys.len);
        terminal->saw_interrupt_key = terminal->is_raw && slice_has(keys, (char)terminal->modes.c_cc[VINTR]);
        terminal->saw_suspend_key = terminal->is_raw && slice_has(keys, (char)terminal->modes.c_cc[VSUSP]);
    } else if (len == 0 && tcgetattr(terminal->master, &modes) == 0)
        buffer_add_byte(&terminal->typed, (char)modes.c_cc[VEOF]);
    if (len <= 0 && (events & (POLLHUP | POLLERR | POLLNVAL)))
        terminal->has_keyboard = false;
}

void terminal_relay(struct terminal *terminal, const struct pollfd waited[2])
{
    if ((waited[0].revents || waited[1].revents) && may_read_keys(terminal) && waited[0].revents)
        read_keys(terminal, waited[0].revents);
    struct slice typed = buffer_slice(&terminal->typed);
    ssize_t written = typed.len > 0 ? write(terminal->master, typed.ptr, typed.len) : 0;
    if (written > 0)
        buffer_consume(&terminal->typed, (size_t)written);
    if (waited[1].revents & POLLIN)
        show_output(terminal);
}

void terminal_release(struct terminal *terminal)
{
    for (int pieces = 0; terminal->master >= 0 && pieces < LEFT_OVER_PIECES && show_output(terminal);)
        pieces++;
    restore(terminal);
}

void terminal_close(struct terminal *terminal)
{
    terminal_release(terminal);
    if (terminal->master >= 0)
        close(terminal->master);
    buffer_free(&terminal->typed);
}
