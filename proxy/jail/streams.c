#include "keygate/jail/streams.h"

#include "keygate/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE = 64 * 1024 };

static bool replace_by_pipe(struct streams *streams, int number, int *given)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *given = ends[number != STDIN_FILENO];
    streams->ours[number] = ends[number == STDIN_FILENO];
    if (number == STDIN_FILENO) {
        streams->unread = fcntl(*given, F_DUPFD_CLOEXEC, 0);
        streams->offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    }
    return fcntl(streams->ours[number], F_SETFL, O_NONBLOCK) == 0;
}

bool streams_open(struct streams *streams, int given[STREAMS], int *terminals, struct error *error)
{
    struct stat files[STREAMS] = { 0 };
    *streams = (struct streams){ .ours = { -1, -1, -1 }, .unread = -1 };
    for (int i = 0; i < STREAMS; i++) {
        if (fstat(i, &files[i]) == 0 && S_ISDIR(files[i].st_mode))
            return FAIL(error, "a standard stream is a folder, which would lead out of the jail");
        *terminals |= isatty(i) << i;
        given[i] = isatty(i) ? -1 : i;
        if (!S_ISREG(files[i].st_mode) && !S_ISBLK(files[i].st_mode))
            continue;
        /* After 2>&1, one pipe keeps the lines in their order. */
        if (i == STDERR_FILENO && files[i].st_dev == files[i - 1].st_dev &&
            files[i].st_ino == files[i - 1].st_ino)
            given[i] = given[i - 1];
        else if (!replace_by_pipe(streams, i, &given[i]))
            return FAIL_ERRNO(error, "cannot make a pipe");
    }
    return true;
}

void streams_let_go(const int given[STREAMS])
{
    for (int i = 0; i < STREAMS; i++) {
        if (given[i] >= STREAMS && (i == 0 || given[i] != given[i - 1]))
            close(given[i]);
    }
}

void streams_prepare(const struct streams *streams, struct pollfd waited[STREAMS])
{
    for (int i = 0; i < STREAMS; i++)
        waited[i] = (struct pollfd){ streams->ours[i], i == STDIN_FILENO ? POLLOUT : POLLIN, 0 };
}

/* False if nothing moved. At the end, or after a failure, the pipe is closed, and so the command learns of
 * it. */
static bool carry(struct streams *streams, int number)
{
    char piece[PIECE];
    int *ours = &streams->ours[number];
    ssize_t len = number == STDIN_FILENO ? pread(number, piece, sizeof piece, streams->offset)
                                         : read(*ours, piece, sizeof piece);
    if (len > 0 && number == STDIN_FILENO && (len = write(*ours, piece, (size_t)len)) > 0)
        streams->offset += len;
    if (len > 0 && (number == STDIN_FILENO || file_write_all(number, (struct slice){ piece, (size_t)len })))
        return true;
    if (len > 0)
        streams->failure = errno;
    if (len >= 0 || errno != EAGAIN) {
        close(*ours);
        *ours = -1;
    }
    return false;
}

void streams_carry(struct streams *streams, const struct pollfd waited[STREAMS])
{
    for (int i = 0; i < STREAMS; i++) {
        if (waited[i].revents)
            carry(streams, i);
    }
}

void streams_close(struct streams *streams)
{
    int left = 0;
    if (streams->unread >= 0 && ioctl(streams->unread, FIONREAD, &left) == 0 && left <= streams->offset)
        lseek(STDIN_FILENO, streams->offset - left, SEEK_SET);
    close(streams->unread);
    for (int i = 0; i < STREAMS; i++) {
        while (i != STDIN_FILENO && streams->ours[i] >= 0 && carry(streams, i))
            continue;
        close(streams->ours[i]);
    }
    *streams = (struct streams){ .ours = { -1, -1, -1 }, .unread = -1, .failure = streams->failure };
}
