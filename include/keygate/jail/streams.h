/*
 * Standard streams that are files. Through /proc/self/fd the command could open one again with all the user's
 * rights, so it gets a pipe, and the bytes are carried across.
 */
#pragma once

#include "keygate/base/error.h"

#include <poll.h>
#include <sys/types.h>

enum { STREAMS = 3 };

struct streams {
    int ours[STREAMS]; /* our end of each pipe, or -1 */
    int unread;        /* the command's end of its input, to see what it left there */
    off_t offset;      /* how far the input has been sent */
    int failure;       /* the errno of a write to a file that failed, or 0 */
};

/*
 * Sets `given` to the command's three descriptors. A terminal is never handed in: it gets -1 there, and a bit
 * in `*terminals`.
 */
MUST_USE bool streams_open(struct streams *streams, int given[STREAMS], int *terminals, struct error *error);
/* Closes this process's copies of the descriptors from streams_open(), once the jail has them. */
void streams_let_go(const int given[STREAMS]);

/* Fills in the entries to poll() for. */
void streams_prepare(const struct streams *streams, struct pollfd waited[STREAMS]);
/* Moves the bytes for which poll() found the streams ready. */
void streams_carry(struct streams *streams, const struct pollfd waited[STREAMS]);
/* Closes the pipes once the jail has ended. The input's file is left at the first byte that was not read. */
void streams_close(struct streams *streams);
