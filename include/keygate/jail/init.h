/*
 * The jail's first process is keygate again. It opens the listener and the terminal, which must be made
 * inside, hands them out, and then starts the command and stands between it and `keygate run`.
 */
#pragma once

#include "keygate/base/compiler.h"

#define INIT_ARGUMENT "--jail-init"

/* The descriptors that bubblewrap is started with. */
enum {
    INIT_CHANNEL = 3,
    INIT_STREAMS, /* the command's three, where they are no terminal */
    INIT_HOME_FILES = INIT_STREAMS + 3,
    INIT_VARIABLES, /* the command's, each ending in a NUL; they must not act on bubblewrap or this process */
    INIT_PROGRAM,
    INIT_OPTIONS,
    INIT_DESCRIPTORS,
};

struct note {
    enum {
        NOTE_LISTENER, /* from the jail, with its proxy port */
        NOTE_NETWORK,  /* from the jail, with its network namespace */
        NOTE_PROCESS,  /* from the jail, with a pidfd of the first process */
        NOTE_TERMINAL, /* from the jail, with its terminal if there is one */
        NOTE_START,    /* to the jail */
        NOTE_SIGNAL,   /* to the jail */
        NOTE_STOPPED,
        NOTE_EXITED,
        NOTE_EXCESS, /* the jail is ending, for having passed this limit */
    } kind;
    int value;
};

/* Sends a note, with the descriptor `passed` unless that is -1. */
MUST_USE bool note_send(int channel, struct note note, int passed);
/* Receives a note, and any descriptor that came with it. `passed` may be NULL. */
MUST_USE bool note_receive(int channel, struct note *note, int *passed);

/* `arguments` are a digit with a bit for each standard stream that is a terminal, the limits of memory and
 * processes, and then the command. */
_Noreturn void init_main(char **arguments);

/* filter.c. Takes from this process and its children the system calls that reach past namespaces. */
MUST_USE bool filter_install(void);
