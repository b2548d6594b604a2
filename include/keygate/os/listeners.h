/*
 * The server's listening sockets by name, so that a restart can pass them to the next process. A name says
 * what was asked for, so a port that the kernel chose is kept too. Only the main thread may call these.
 */
#pragma once

#include "keygate/base/slice.h"

struct listener_entry {
    char name[80];
    int fd;
    bool is_in_use; /* or else it was inherited, and has not been asked for yet */
};

/* Takes over a socket of the last process. */
MUST_USE bool listeners_inherit(struct slice name, int fd);
bool listeners_have_inherited(const char *name);
/* An inherited socket of that name, which is then the caller's; or -1. */
MUST_USE int listeners_take(const char *name);
/* Notes a new socket, which stays the caller's, and returns it. Without memory it closes it and gives -1. */
MUST_USE int listeners_note(const char *name, int fd);
/* Closes the inherited sockets that nothing took, and has clients see this process at the others. */
void listeners_settle(void);
/* NULL past the last. The sockets are open only until the server begins to stop. */
const struct listener_entry *listeners_at(size_t index);
