#include "sink.h"

#include "keygate/audit/reader.h"
#include "keygate/base/shortage.h"
#include "keygate/os/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { STREAM_PATIENCE_MS = 1000 };

static struct slice read_tail(const struct sink *sink, struct buffer *tail)
{
    size_t len = sink->size > 0 ? size_min((size_t)sink->size, LOG_LINE_MAX) : 0;
    char *room = len ? buffer_reserve(tail, len) : NULL;
    if (room && pread(sink->fd, room, len, sink->size - (off_t)len) == (ssize_t)len)
        buffer_commit(tail, len);
    tail->failed |= tail->len < len;
    return buffer_slice(tail);
}

static struct slice after_last_line_end(struct slice text)
{
    const char *end = text.len ? memrchr(text.ptr, '\n', text.len) : NULL;
    return slice_from(text, end ? (size_t)(end - text.ptr) + 1 : 0);
}

/*
 * A crash can leave the start of a line. That write never returned, so its requests were never sent, and it
 * is dropped. Any other text with no line end is kept, and ended, for `log verify` to find.
 */
static bool mend_tail(struct sink *sink)
{
    struct buffer tail = { 0 };
    struct slice fragment = after_last_line_end(read_tail(sink, &tail)), start = SLICE("{\"time\":");
    struct chained whole;
    bool ok = !tail.failed;
    if (fragment.len > 0 && slice_starts_with(start, slice_head(fragment, start.len)) &&
        !chain_parse(fragment, &whole) && ftruncate(sink->fd, sink->size - (off_t)fragment.len) == 0)
        sink->size -= (off_t)fragment.len;
    else if (fragment.len > 0 && (ok = file_write_all(sink->fd, SLICE("\n"))))
        sink->size++;
    buffer_free(&tail);
    return ok;
}

static bool reopen(struct sink *sink, struct error *error)
{
    struct stat status;
    sink_close(sink);
    sink->fd = open(sink->path.text, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    if (sink->fd >= 0 && fstat(sink->fd, &status) == 0) {
        /* Not by open()'s mode, which the umask would cut. A file that refuses it is still a log. */
        if (sink->group_reads && S_ISREG(status.st_mode) && !(status.st_mode & S_IRGRP))
            fchmod(sink->fd, (status.st_mode & ACCESSPERMS) | S_IRGRP);
        sink->openings++;
        sink->device = status.st_dev;
        sink->inode = status.st_ino;
        sink->size = S_ISREG(status.st_mode) ? status.st_size : -1;
        if (sink->size == 0)
            folder_sync_for(sink->path.text);
        if (mend_tail(sink))
            return true;
    }
    error_format_errno(error, "cannot write %s", sink->path.text);
    sink_close(sink);
    return false;
}

/* stat() without the times. Once those have been asked for, Linux updates the inode at the next write. */
static bool look_at(const char *path, struct stat *status)
{
    struct statx found;
    if (statx(AT_FDCWD, path, 0, STATX_MODE | STATX_INO | STATX_SIZE, &found) != 0)
        return false;
    *status = (struct stat){ .st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
                             .st_ino = found.stx_ino,
                             .st_mode = found.stx_mode,
                             .st_size = (off_t)found.stx_size };
    return true;
}

bool sink_read_added(struct sink *sink, struct buffer *added)
{
    off_t size = lseek(sink->fd, 0, SEEK_END);
    if (size <= sink->size)
        return size == sink->size;
    size_t len = (size_t)(size - sink->size);
    char *room = buffer_reserve(added, len);
    if (!room || pread(sink->fd, room, len, sink->size) != (ssize_t)len)
        return false;
    buffer_commit(added, len);
    sink->size = size;
    sink->moved = false;
    return true;
}

bool sink_prepare(struct sink *sink, struct error *error)
{
    if (sink->path.text[0] == '\0')
        return true;

    /* Asked before every write: a line in a deleted file would be a request with no record. */
    struct stat status;
    bool same = sink->fd >= 0 && look_at(sink->path.text, &status) && status.st_dev == sink->device &&
                status.st_ino == sink->inode;
    if (same && (sink->size < 0 || (status.st_size == sink->size && (status.st_mode & S_IWUSR))))
        return true;
    sink->moved |=
        !same && sink->fd >= 0 && sink->size > 0 && fstat(sink->fd, &status) == 0 && status.st_nlink > 0;
    return reopen(sink, error);
}

/* A slow reader must not hold up the workers, or a revocation would wait for it. */
static bool write_stream(struct sink *sink, struct slice *bytes, millis deadline)
{
    while (bytes->len > 0) {
        struct pollfd ready = { .fd = sink->fd, .events = POLLOUT };
        millis patience = sink->stalled ? 0 : deadline - clock_steady();
        if (poll(&ready, 1, patience > 0 ? (int)patience : 0) == 0) {
            sink->stalled = true;
            errno = ETIMEDOUT;
            return false;
        }
        ssize_t written = write(sink->fd, bytes->ptr, size_min(bytes->len, PIPE_BUF));
        if (written < 0 && errno != EINTR)
            return false;
        *bytes = slice_from(*bytes, written > 0 ? (size_t)written : 0);
    }
    return true;
}

static bool write_lines_to_stream(struct sink *sink, struct slice lines, size_t *taken)
{
    millis deadline = clock_steady() + STREAM_PATIENCE_MS;
    if (sink->torn.len == 0 &&
        !buffer_reserve(&sink->torn, LOG_LINE_MAX)) { /* afterwards would be too late */
        buffer_free(&sink->torn);
        *taken = 0;
        return false;
    }
    struct slice torn = buffer_slice(&sink->torn), rest = lines;
    bool ok = write_stream(sink, &torn, deadline) && write_stream(sink, &rest, deadline);
    int cause = errno;
    buffer_consume(&sink->torn, sink->torn.len - torn.len);
    *taken = lines.len - rest.len;
    if (*taken > 0 && lines.ptr[*taken - 1] != '\n') {
        rest = slice_head(rest, slice_find(rest, SLICE("\n")) + 1);
        buffer_add(&sink->torn, rest);
        *taken += rest.len;
    }
    sink->stalled &= !ok || lines.len == 0;
    errno = cause;
    return ok;
}

bool sink_write(struct sink *sink, struct slice lines, size_t *taken, struct error *error)
{
    const char *name = sink->path.text[0] ? sink->path.text : "the audit log";
    if (sink->size < 0)
        return write_lines_to_stream(sink, lines, taken) || FAIL_ERRNO(error, "cannot write %s", name);
    *taken = 0;
    if (file_write_all(sink->fd, lines)) {
        *taken = lines.len;
        sink->size += (off_t)lines.len;
        sink->moved &= lines.len == 0;
        return true;
    }
    error_format_errno(error, "cannot write %s", name);
    if (ftruncate(sink->fd, sink->size) != 0)
        sink_close(sink); /* the next open mends the tail */
    return false;
}

static void consider(const struct digest *key, struct slice line, struct checkpoint *head)
{
    struct chained chained;
    if (chain_parse(line, &chained) && chained.self.seq > head->seq && chain_is_authentic(key, line))
        *head = chained.self;
}

/* Those that keygate may not read are passed over: the checkpoint then has to do. */
static void consider_rotated(const struct sink *sink, const struct digest *key, struct checkpoint *head)
{
    struct error ignored;
    struct log_reader *reader = log_reader_open(sink->path.text, &ignored);
    if (reader)
        log_reader_skip_old(reader);
    for (struct log_line line; reader && log_reader_next(reader, &line, &ignored) == LOG_LINE;)
        consider(key, line.text, head);
    log_reader_close(reader);
}

bool sink_recover_head(const struct sink *sink, const struct digest *key, struct checkpoint *head)
{
    if (sink->size == 0)
        return HAD_MEMORY_FOR(consider_rotated(sink, key, head));
    struct buffer tail = { 0 };
    struct slice text = read_tail(sink, &tail);
    bool ok = !tail.failed;
    consider(key, after_last_line_end(slice_head(text, text.len - 1)), head);
    buffer_free(&tail);
    return ok;
}

struct slice sink_last_lines(const struct sink *sink, struct buffer *tail)
{
    struct slice text = read_tail(sink, tail);
    if ((off_t)text.len < sink->size)
        slice_next(&text, '\n');
    return slice_head(text, text.len - after_last_line_end(text).len);
}

bool sink_follows_rotation(const struct sink *sink, const struct digest *key, const struct checkpoint *head)
{
    struct checkpoint kept = { 0 };
    if (sink->size != 0 || head->seq == 0)
        return false;
    return sink->moved || (HAD_MEMORY_FOR(consider_rotated(sink, key, &kept)) && kept.seq == head->seq);
}

void sink_close(struct sink *sink)
{
    if (sink->fd < 0 || sink->path.text[0] == '\0')
        return;
    fdatasync(sink->fd);
    close(sink->fd);
    sink->fd = -1;
}
