/*
 * A process that does for a server what its confinement forbids: it starts the next program at a restart, and
 * kills its own server when the roster says so, or when that hangs with no successor. It takes orders only on
 * restart.sock, to which no confined server can connect. It ends when its server does.
 */
#pragma once

#include "keygate/os/home.h"

struct starter {
    const struct home *home;
    struct file_path program; /* the path by which the server was started */
    pid_t server;
    int channel; /* to the server */
    int socket, lock;
    bool would_end_container;
};

/*
 * Forks the starter, so call it before any key is read or thread started. It takes over `socket`, which
 * listens on restart.sock. Returns the server's end of their channel, or -1.
 */
MUST_USE int starter_fork(const struct home *home, int socket, int lock, bool is_successor,
                          struct error *error);

/* launcher.c. Carries out one restart in a process of its own, and tells `command` how it went. */
_Noreturn void launcher_main(const struct starter *starter, int command);
