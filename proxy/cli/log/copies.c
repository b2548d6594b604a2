#include "copies.h"

#include "keygate/os/notice.h"

#include <errno.h>
#include <fts.h>

#define NO_LOG_LINE "has no log line; keygate reads one JSON object on each line, in UTF-8, plain or gzipped"

static enum log_read next_line(struct log_reader *reader, struct copied_line *copied, struct error *error)
{
    struct log_line line;
    enum log_read read;
    while ((read = log_reader_next(reader, &line, error)) == LOG_LINE) {
        if (copied_line_parse(line, copied))
            return read;
    }
    return read;
}

enum content { CONTENT_NONE, CONTENT_FOREIGN, CONTENT_LOG };

/* A file is a log if any of its lines is keygate's. */
static bool probe(const char *path, enum content *content, struct error *error)
{
    struct log_reader *reader = log_reader_open(path, error);
    struct copied_line copied = { 0 };
    struct log_line rest;
    enum log_read read = reader ? LOG_LINE : LOG_FAILED;
    bool has_text = false;
    while (read == LOG_LINE && !copied.is_log_line) {
        read = next_line(reader, &copied, error);
        has_text |= read == LOG_LINE;
    }
    if (read == LOG_END && log_reader_unended_line(reader, &rest))
        has_text |= copied_line_parse(rest, &copied);
    *content = has_text ? CONTENT_FOREIGN : CONTENT_NONE;
    if (copied.is_log_line)
        *content = CONTENT_LOG;
    log_reader_close(reader);
    return read != LOG_FAILED;
}

struct current_file {
    const char *name;
    bool has_log_line;
};

/* A rotated file may be in another format than its neighbours, such as xz. */
static void leave_file(const struct current_file *file)
{
    if (file->name[0] && !file->has_log_line)
        notice("warning: %s " NO_LOG_LINE, file->name);
}

static void hand_over(const struct copies_reading *reading, struct copied_line *copied,
                      struct current_file *file)
{
    if (strcmp(file->name, copied->line.file) != 0) {
        leave_file(file);
        *file = (struct current_file){ .name = arena_string(reading->arena, slice_of(copied->line.file)) };
    }
    file->has_log_line |= copied->is_log_line;
    copied->line.file = file->name;
    reading->visit(reading->context, copied);
}

/* The file and its rotations. */
static bool read_log(const char *path, const struct copies_reading *reading, struct error *error)
{
    struct log_reader *reader = log_reader_open(path, error);
    if (!reader)
        return false;
    log_reader_ignore_index(reader);
    if (reading->wanted)
        log_reader_narrow(reader, *reading->wanted);
    struct current_file file = { .name = "" };
    struct copied_line copied;
    struct log_line rest;
    enum log_read read;
    while ((read = next_line(reader, &copied, error)) == LOG_LINE)
        hand_over(reading, &copied, &file);
    /* A line with no end counts only if it is whole, since the rest may be on its way. */
    if (read == LOG_END && log_reader_unended_line(reader, &rest) && copied_line_parse(rest, &copied) &&
        copied.is_log_line)
        hand_over(reading, &copied, &file);
    leave_file(&file);
    log_reader_close(reader);
    return read == LOG_END;
}

/* Whether the file is read as a rotation of another. */
static bool is_rotation(const char *path)
{
    struct file_path live = file_path_join("", path);
    for (size_t i = strlen(live.text); i-- > 1 && live.text[i] != '/';) {
        if (!ascii_is_one_of(path[i], ".-") || !ascii_is_digit(path[i + 1]))
            continue;
        live.text[i] = '\0';
        if (file_is_regular(live.text))
            return true;
    }
    return false;
}

static bool read_entry(const FTSENT *entry, const struct copies_reading *reading, size_t *logs,
                       struct error *error)
{
    const char *path = entry->fts_path;
    bool is_named = entry->fts_level == FTS_ROOTLEVEL;
    enum content content;
    errno = entry->fts_errno;
    if (entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
        return FAIL_ERRNO(error, "cannot read %s", path);
    if (entry->fts_info != FTS_F)
        return !is_named || file_is_folder(path) || FAIL(error, "cannot read %s: it is not a file", path);
    if (!is_named && is_rotation(path))
        return true;
    if (!probe(path, &content, error))
        return false;
    if (content == CONTENT_NONE && is_named)
        notice("warning: %s is empty", path);
    if (content == CONTENT_FOREIGN && is_named)
        return FAIL(error, "%s " NO_LOG_LINE, path);
    if (content == CONTENT_FOREIGN) {
        notice("warning: %s " NO_LOG_LINE, path);
        return true;
    }
    ++*logs;
    return read_log(path, reading, error);
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool read_tree(const char *path, const struct copies_reading *reading, struct error *error)
{
    struct file_path root = file_path_join("", path);
    FTS *tree = fts_open((char *[]){ root.text, NULL }, FTS_LOGICAL | FTS_NOCHDIR, compare_entries);
    if (!tree)
        return FAIL_ERRNO(error, "cannot read %s", path);
    size_t logs = 0;
    bool ok = true;
    for (const FTSENT *entry; ok && (entry = fts_read(tree));)
        ok = read_entry(entry, reading, &logs, error);
    ok = ok && (errno == 0 || FAIL_ERRNO(error, "cannot read %s", path));
    fts_close(tree);
    return ok && (logs > 0 || FAIL(error, "there is no log in %s", path));
}

bool copies_are_many(const struct invocation *invocation)
{
    size_t count = 0;
    for (size_t i = 0; i < invocation->option_count; i++)
        count += strcmp(invocation->options[i].name, "file") == 0;
    return count > 1 || (count == 1 && file_is_folder(option_value(invocation, "file")));
}

bool copies_read(const struct invocation *invocation, const struct copies_reading *reading,
                 struct error *error)
{
    for (size_t i = 0; i < invocation->option_count; i++) {
        const struct given_option *option = &invocation->options[i];
        if (strcmp(option->name, "file") == 0 && !read_tree(option->value, reading, error))
            return false;
    }
    return !reading->arena->failed || FAIL(error, "out of memory");
}

void copies_add_sortable(struct buffer *key, uint64_t number)
{
    for (int shift = 56; shift >= 0; shift -= 8)
        buffer_add_byte(key, (char)(number >> shift));
}

/* The time comes first so that the sorter's index of identities grows at its end. */
void copies_add_identity(struct buffer *identity, const struct copied_line *copied)
{
    copies_add_sortable(identity, (uint64_t)copied->time);
    copies_add_sortable(identity, copied->self.seq);
    buffer_add(identity, (struct slice){ copied->node.text, strlen(copied->node.text) + 1 });
    buffer_add_text(identity, copied->self.mac);
}
