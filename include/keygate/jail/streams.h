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

/* Gives the command's three, with -1 and a bit in `terminals` for a terminal, which is never handed in. */
MUST_USE bool streams_open(struct streams *streams, int given[STREAMS], int *terminals, struct error *error);
/* Once they have been handed in. */
void streams_let_go(const int given[STREAMS]);

/* Fills in entries for poll(), and after it acts on them. */
void streams_prepare(const struct streams *streams, struct pollfd waited[STREAMS]);
void streams_carry(struct streams *streams, const struct pollfd waited[STREAMS]);
/* Once the jail has ended. The input's file is left at the first byte that was not read. */
void streams_close(struct streams *streams);
