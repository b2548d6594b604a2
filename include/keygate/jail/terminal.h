/* Carries bytes, size and modes between the user's terminal and the jail's. */
#pragma once

#include "keygate/jail/clipboard.h"

#include "keygate/base/buffer.h"

#include <poll.h>
#include <termios.h>

struct terminal {
    int master; /* the jail's, or -1 if no standard stream is a terminal */
    int user;   /* a standard stream that is the user's terminal */
    bool has_keyboard;
    /* With input and output both there, the user's is made raw and the jail's does all the work. */
    bool is_interactive, is_raw;
    bool is_muted; /* otherwise the user's does the work, and has stopped echoing since the jail's was told to
                    */
    bool saw_interrupt_key, saw_suspend_key; /* in what was last typed */
    struct termios modes;
    struct clipboard_filter clipboard;
    struct buffer typed;
};

/* Starts relaying. Takes over `master`, which may be -1. */
void terminal_open(struct terminal *terminal, int master);
/* Shows what is left, and gives the user's terminal back as it was. */
void terminal_close(struct terminal *terminal);

/* Fills in two entries to poll() for. */
void terminal_prepare(struct terminal *terminal, struct pollfd waited[2]);
/* Moves the bytes for which poll() found the terminals ready. */
void terminal_relay(struct terminal *terminal, const struct pollfd waited[2]);

/* Gives the jail's terminal the size of the user's. */
void terminal_copy_size(const struct terminal *terminal);
/* Restores the user's terminal before this process is suspended. terminal_prepare() takes it again. */
void terminal_release(struct terminal *terminal);
