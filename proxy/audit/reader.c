#include "keygate/audit/reader.h"

#include "keygate/audit/chain.h"
#include "keygate/base/arena.h"
#include "keygate/base/shortage.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { BLOCK_SIZE = 64 * 1024 };

struct log_file {
    const char *name;
    int fd;            /* -1 if the file does not exist */
    gzFile compressed; /* owns `fd`; NULL for a plain file */
    ino_t inode;
    uint64_t size; /* when it was opened. Of a compressed file, the low 32 bits of its content's. */
    uint64_t first_seq;
    uint64_t identity;        /* for a log_place; 0 if it has no chained line */
    struct log_span previous; /* the index's entry for the whole file before this one, or zeros */
};

struct log_reader {
    /* All are opened at the start, so a rotation while reading loses nothing. The live file is last. */
    struct {
        struct log_file *items;
        size_t count;
    } files;
    size_t current;
    bool has_begun;       /* the current file */
    struct log_span span; /* of it, which is being read */
    struct buffer spans;  /* those that follow, the next one last */
    bool ends_with_span;  /* after log_reader_step_back() */
    bool starts_within_line;
    bool is_narrowed, ignores_index;
    struct log_range wanted;
    uint64_t line_number; /* of the next line, or 0 */
    uint64_t offset;      /* of the start of `unread` */
    struct buffer unread;
    size_t handed_out; /* bytes at the start of `unread` that the caller may still be using */
    struct arena arena;
};

static bool find_rotated(const char *path, glob_t *found)
{
    struct buffer pattern = { 0 };
    file_path_quote_glob(path, &pattern);
    buffer_add_text(&pattern, "[.-][0-9]*");
    bool ok = glob(buffer_string(&pattern), 0, NULL, found) != GLOB_NOSPACE && !pattern.failed;
    buffer_free(&pattern);
    return ok;
}

static void close_file(struct log_file *file)
{
    if (file->compressed)
        gzclose(file->compressed);
    else if (file->fd >= 0)
        close(file->fd);
    *file = (struct log_file){ .name = file->name, .fd = -1 };
}

/* RFC 1952, section 2.3.1: a gzip file starts with two fixed bytes, and ends with the size of its content. */
static bool open_if_compressed(struct log_file *file)
{
    unsigned char bytes[4];
    if (pread(file->fd, bytes, 2, 0) != 2 || bytes[0] != 0x1f || bytes[1] != 0x8b)
        return true;
    bool has_size = pread(file->fd, bytes, sizeof bytes, (off_t)file->size - 4) == sizeof bytes;
    file->size = 0;
    for (size_t i = sizeof bytes; has_size && i-- > 0;)
        file->size = file->size << 8 | bytes[i];
    file->compressed = gzdopen(file->fd, "r");
    if (!file->compressed)
        shortage_note();
    return file->compressed != NULL;
}

static bool open_file(struct log_file *file, struct error *error)
{
    struct stat status;
    file->fd = open(file->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0)
        return errno == ENOENT || FAIL_ERRNO(error, "cannot read %s", file->name);
    if (fstat(file->fd, &status) != 0 || !S_ISREG(status.st_mode))
        return FAIL(error, "cannot read %s: it is not a file", file->name);
    file->inode = status.st_ino;
    file->size = (uint64_t)status.st_size;
    return open_if_compressed(file) || FAIL(error, "out of memory");
}

/* Bytes read: 0 at the end, -1 on failure. */
static ssize_t read_at(const struct log_file *file, uint64_t offset, char *room, size_t len)
{
    if (!file->compressed)
        return file->fd < 0 ? 0 : pread(file->fd, room, len, (off_t)offset);
    int problem;
    gzerror(file->compressed, &problem);
    if (problem !=
        Z_OK) /* cleared at a sound end, zlib 1.3.2 would expect more, and call the file cut short */
        gzclearerr(file->compressed);
    if (gzseek(file->compressed, (z_off_t)offset, SEEK_SET) < 0)
        return -1;
    int got = gzread(file->compressed, room, (unsigned)len);
    gzerror(file->compressed, &problem);
    return got == 0 && problem == Z_BUF_ERROR ? -1 : got; /* the file is cut short */
}

static bool note_if_chained(struct log_file *file, struct slice line)
{
    struct chained chained;
    if (!chain_parse(line, &chained))
        return false;
    file->first_seq = chained.self.seq;
    file->identity = chained.self.seq;
    for (size_t i = 0; i < CHAIN_MAC_LEN; i++)
        file->identity = file->identity * 31 + (unsigned char)chained.self.mac[i];
    file->identity |= 1;
    if (!chained.opens_file || !log_index_parse(line, &file->previous))
        file->previous = (struct log_span){ 0 };
    return true;
}

/* Names do not say which file is older (PATH.2 or PATH-20300101), but the chain does. */
static void read_first_line(struct log_file *file, char scratch[LOG_LINE_MAX])
{
    enum { STEP = 4096 };
    struct slice text = { scratch, 0 };
    ssize_t got;
    for (uint64_t offset = 0; (got = read_at(file, offset, scratch + text.len, STEP)) > 0;
         offset += (size_t)got) {
        text = (struct slice){ scratch, text.len + (size_t)got };
        for (struct slice line; slice_take_until(&text, '\n', &line);) {
            if (note_if_chained(file, line))
                return;
        }
        if (text.len + STEP > LOG_LINE_MAX)
            text.len = 0;
        memmove(scratch, text.ptr, text.len);
    }
    note_if_chained(file, (struct slice){ scratch, text.len });
}

static int compare_files(const void *a, const void *b)
{
    uint64_t one = ((const struct log_file *)a)->first_seq, other = ((const struct log_file *)b)->first_seq;
    return (one > other) - (one < other);
}

static bool add_file(struct log_reader *reader, const char *name, struct error *error)
{
    ARENA_PUSH(&reader->arena, &reader->files,
               ((struct log_file){ .name = arena_string(&reader->arena, slice_of(name)), .fd = -1 }));
    char *scratch = buffer_reserve(&reader->unread, LOG_LINE_MAX);
    if (reader->arena.failed || !scratch)
        return FAIL(error, "out of memory");
    struct log_file *file = &reader->files.items[reader->files.count - 1];
    if (!open_file(file, error))
        return false;
    read_first_line(file, scratch);
    return true;
}

struct log_reader *log_reader_open(const char *path, struct error *error)
{
    struct log_reader *reader = calloc(1, sizeof *reader);
    glob_t found = { 0 };
    bool ok = (reader && find_rotated(path, &found)) || FAIL(error, "out of memory");
    size_t rotated = found.gl_pathc;
    if (!ok)
        shortage_note();
    for (size_t i = 0; ok && i < rotated; i++)
        ok = add_file(reader, found.gl_pathv[i], error);
    globfree(&found);
    if (!ok || !add_file(reader, path, error)) {
        log_reader_close(reader);
        return NULL;
    }
    qsort(reader->files.items, rotated, sizeof *reader->files.items, compare_files);
    return reader;
}

bool log_reader_knows_all_files(const struct log_reader *reader, struct error *error)
{
    for (size_t i = 0; i + 1 < reader->files.count; i++) {
        const struct log_file *file = &reader->files.items[i];
        if (file->size > 0 && file->identity == 0)
            return FAIL(error, "cannot read %s: it is not a plain or gzipped log", file->name);
    }
    return true;
}

void log_reader_skip_old(struct log_reader *reader)
{
    reader->current = reader->files.count - size_min(reader->files.count, 2);
}

void log_reader_narrow(struct log_reader *reader, struct log_range wanted)
{
    reader->is_narrowed = true;
    reader->wanted = wanted;
}

void log_reader_ignore_index(struct log_reader *reader)
{
    reader->ignores_index = true;
}

static void begin_span(struct log_reader *reader, struct log_span span)
{
    buffer_truncate(&reader->unread, 0);
    reader->handed_out = 0;
    reader->has_begun = true;
    reader->span = span;
    reader->offset = span.start;
    reader->line_number = span.start == 0;
    reader->starts_within_line = false;
}

static bool take_span(struct log_reader *reader, struct log_span *span)
{
    if (reader->spans.len < sizeof *span)
        return false;
    size_t rest = reader->spans.len - sizeof *span;
    memcpy(span, reader->spans.data + reader->spans.start + rest, sizeof *span);
    buffer_truncate(&reader->spans, rest);
    return true;
}

/* The size shows whether the next file's entry is about this one, as it is now. */
static bool can_skip_file(const struct log_reader *reader)
{
    const struct log_file *file = &reader->files.items[reader->current];
    if (!reader->is_narrowed || reader->ignores_index || reader->current + 1 == reader->files.count)
        return false;
    const struct log_span *whole = &file[1].previous;
    uint64_t size = file->compressed ? whole->end & UINT32_MAX : whole->end;
    return whole->end > 0 && size == file->size && !log_span_may_have(whole, &reader->wanted);
}

/* If there is no memory for the list of spans, the rest of the file is read whole. */
static void begin_file(struct log_reader *reader, uint64_t start)
{
    const struct log_file *file = &reader->files.items[reader->current];
    buffer_truncate(&reader->spans, 0);
    if (reader->is_narrowed && !reader->ignores_index && !file->compressed)
        log_index_select(file->fd, file->size, &reader->wanted, &reader->spans);
    if (reader->spans.failed)
        buffer_truncate(&reader->spans, 0);
    struct log_span span = { .end = LOG_FILE_END };
    while (take_span(reader, &span) && span.end <= start)
        continue;
    span.start = span.start > start ? span.start : start;
    begin_span(reader, span);
}

/* The number of files if there is no such file. Of two copies it gives the first, so no line is read twice.
 */
static size_t find_file(const struct log_reader *reader, uint64_t identity)
{
    size_t i = 0;
    while (i < reader->files.count && (identity == 0 || reader->files.items[i].identity != identity))
        i++;
    return i;
}

bool log_reader_step_back(struct log_reader *reader, struct log_place *place, uint64_t bytes)
{
    size_t i = find_file(reader, place->file);
    uint64_t end = place->file ? place->offset : 0;
    if (place->file && i == reader->files.count)
        return false;
    while (end == 0 && i > 0) {
        const struct log_file *earlier = &reader->files.items[--i];
        if (find_file(reader, earlier->identity) == i)
            end = LOG_FILE_END;
    }
    if (end == 0)
        return false;

    const struct log_file *file = &reader->files.items[i];
    if (!file->compressed && end > file->size)
        end = file->size;
    *place = (struct log_place){ file->identity, file->compressed || end < bytes ? 0 : end - bytes };
    reader->current = i;
    reader->ends_with_span = true;
    /* The byte before tells whether a line starts at the place. */
    begin_span(reader, (struct log_span){ .start = place->offset - (place->offset > 0), .end = end });
    reader->starts_within_line = place->offset > 0;
    return true;
}

void log_reader_resume_at(struct log_reader *reader, struct log_place place)
{
    reader->current = size_min(find_file(reader, place.file), reader->files.count - 1);
    reader->ends_with_span = false;
    begin_file(reader, place.offset);
}

/* Bytes read: 0 at the end, -1 on failure. */
static ssize_t fill(struct log_reader *reader, const struct log_file *file, struct error *error)
{
    char *room = buffer_reserve(&reader->unread, BLOCK_SIZE);
    ssize_t got = room ? read_at(file, reader->offset + reader->unread.len, room, BLOCK_SIZE) : -1;
    if (got >= 0)
        buffer_commit(&reader->unread, (size_t)got);
    else if (!room)
        error_format(error, "cannot read %s: out of memory", file->name);
    else if (file->compressed)
        error_format(error, "cannot read %s: %s", file->name, gzerror(file->compressed, &(int){ 0 }));
    else
        error_format_errno(error, "cannot read %s", file->name);
    return got;
}

static bool was_replaced(const struct log_reader *reader, const struct log_file *file)
{
    struct stat status;
    if (stat(file->name, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    return file->fd < 0 || status.st_ino != file->inode ||
           (!file->compressed && (uint64_t)status.st_size < reader->offset + reader->unread.len);
}

static enum log_read hand_out(struct log_reader *reader, size_t len, struct log_line *line)
{
    *line =
        (struct log_line){ slice_head(buffer_slice(&reader->unread), len),
                           reader->files.items[reader->current].name, reader->line_number, reader->offset };
    reader->line_number += reader->line_number > 0;
    reader->handed_out = size_min(len + 1, reader->unread.len);
    return LOG_LINE;
}

/* `*is_finished` says at LOG_END that the span will never have another line. */
static enum log_read next_in_span(struct log_reader *reader, struct log_line *line, bool *is_finished,
                                  struct error *error)
{
    buffer_consume(&reader->unread, reader->handed_out);
    reader->offset += reader->handed_out;
    reader->handed_out = 0;
    *is_finished = true;
    while (reader->offset < reader->span.end) {
        size_t len = slice_find(buffer_slice(&reader->unread), SLICE("\n"));
        if (len < reader->unread.len || len > LOG_LINE_MAX)
            return hand_out(reader, len, line);

        /* Asked before reading, so that the file's last lines are not missed. */
        const struct log_file *file = &reader->files.items[reader->current];
        *is_finished = reader->current + 1 < reader->files.count || was_replaced(reader, file);
        ssize_t got = fill(reader, file, error);
        if (got < 0)
            return LOG_FAILED;
        if (got == 0) /* in the live file, a line with no end is still being written */
            return *is_finished && len > 0 ? hand_out(reader, len, line) : LOG_END;
        *is_finished = true;
    }
    return LOG_END;
}

static bool leave_file(struct log_reader *reader, struct error *error)
{
    struct log_file *file = &reader->files.items[reader->current];
    reader->has_begun = false;
    if (reader->current + 1 < reader->files.count) {
        reader->current++;
        return true;
    }
    close_file(file);
    return open_file(file, error);
}

enum log_read log_reader_next(struct log_reader *reader, struct log_line *line, struct error *error)
{
    for (;;) {
        if (!reader->has_begun) {
            while (can_skip_file(reader))
                reader->current++;
            begin_file(reader, 0);
        }
        struct log_span span;
        bool is_finished, is_partial = reader->starts_within_line;
        enum log_read read = next_in_span(reader, line, &is_finished, error);
        reader->starts_within_line = false;
        if (read == LOG_LINE) {
            if (!is_partial && (!reader->is_narrowed || log_range_may_have(&reader->wanted, line->text)))
                return LOG_LINE;
        } else if (read == LOG_FAILED || !is_finished || reader->ends_with_span) {
            return read;
        } else if (take_span(reader, &span)) {
            begin_span(reader, span);
        } else if (!leave_file(reader, error)) {
            return LOG_FAILED;
        }
    }
}

bool log_reader_unended_line(struct log_reader *reader, struct log_line *line)
{
    return reader->unread.len > 0 && hand_out(reader, reader->unread.len, line) == LOG_LINE;
}

void log_reader_close(struct log_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < reader->files.count; i++)
        close_file(&reader->files.items[i]);
    buffer_free(&reader->spans);
    buffer_free(&reader->unread);
    arena_free(&reader->arena);
    free(reader);
}
