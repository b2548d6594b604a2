#include "lines.h"
#include "cli/print.h"
#include "copies.h"

#include "keygate/os/notice.h"
#include "keygate/store/sorter.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    DAMAGED_LINES_NAMED = 10,
    NODES_MAX = 20000, /* that are kept track of, since whoever can write to a copy can make up names */
};

/* A copy may be this far behind a node before that is worth a warning. */
#define SHIPPING_DELAY ((millis)60 * 1000)

struct log_lines {
    struct log_reader *reader; /* of one log as it stands; or else */
    struct sorter *sorter;     /* of copies. A value is a struct log_line, and then its text. */
    struct arena arena;
    struct error shortfall;
};

struct merge {
    struct sorter *sorter;
    const struct log_filter *filter;
    json_t *nodes; /* by name: the `seq` and `time` of its line that was read last, and its `latest` time */
    uint64_t damaged;
    uint64_t altered;           /* repeats whose text is not that of the line that was kept */
    struct error first_altered; /* where the first of those is, and that line */
    struct buffer key, identity, value;
};

void log_line_warn_of_damage(const struct log_line *line)
{
    if (line->number > 0)
        notice("warning: %s:%" PRIu64 " is not a log line; run `keygate log verify`", line->file,
               line->number);
    else
        notice("warning: %s has no log line at byte %" PRIu64 "; run `keygate log verify`", line->file,
               line->offset);
}

static void set_number(json_t *object, const char *name, long long number)
{
    if (json_integer_set(json_object_get(object, name), number) != 0)
        json_object_set_new(object, name, json_integer(number));
}

/* Gives the time to sort the line by. A node's lines keep their order even where its clock went back. */
static millis note_line(struct merge *merge, const struct copied_line *copied)
{
    if (!json_object_get(merge->nodes, copied->node.text)) {
        if (json_object_size(merge->nodes) >= NODES_MAX)
            return copied->time;
        json_object_set_new_nocheck(merge->nodes, copied->node.text, json_object());
    }
    json_t *node = json_object_get(merge->nodes, copied->node.text);
    millis time = copied->time;
    if (copied->self.seq > (uint64_t)number_at(node, "seq") && number_at(node, "time") > time)
        time = number_at(node, "time");
    set_number(node, "seq", (long long)copied->self.seq);
    set_number(node, "time", time);
    if (copied->time > number_at(node, "latest"))
        set_number(node, "latest", copied->time);
    return time;
}

static bool may_be_wanted(const struct log_filter *filter, struct slice text)
{
    return log_filter_may_pass(filter, text) ||
           (!filter->id && slice_find(text, SLICE("\"response\"")) < text.len);
}

static bool unpack_line(struct slice value, struct log_line *line)
{
    if (value.len < sizeof *line)
        return false;
    memcpy(line, value.ptr, sizeof *line);
    line->text = slice_from(value, sizeof *line);
    return true;
}

/* A collector may have rewritten one of the two. But the one that was kept may also be a forgery. */
static void compare_repeat(struct merge *merge, const struct log_line *repeat)
{
    struct slice value;
    struct log_line kept;
    if (!sorter_repeated_value(merge->sorter, buffer_slice(&merge->identity), &value) ||
        !unpack_line(value, &kept))
        return;
    if (!slice_equal(kept.text, repeat->text) && merge->altered++ == 0)
        error_format(&merge->first_altered, "%s:%" PRIu64 ", which repeats %s:%" PRIu64, repeat->file,
                     repeat->number, kept.file, kept.number);
}

static void take_line(void *context, const struct copied_line *copied)
{
    struct merge *merge = context;
    if (!copied->is_log_line) {
        if (merge->damaged++ < DAMAGED_LINES_NAMED)
            log_line_warn_of_damage(&copied->line);
        return;
    }
    millis time = note_line(merge, copied);
    if (!may_be_wanted(merge->filter, copied->line.text))
        return;
    buffer_truncate(&merge->key, 0);
    buffer_truncate(&merge->identity, 0);
    buffer_truncate(&merge->value, 0);
    copies_add_sortable(&merge->key, (uint64_t)time);
    buffer_add(&merge->key, (struct slice){ copied->node.text, strlen(copied->node.text) + 1 });
    copies_add_sortable(&merge->key, copied->self.seq);
    if (copied->self.seq > 0)
        copies_add_identity(&merge->identity, copied);
    buffer_add(&merge->value, (struct slice){ (const char *)&copied->line, sizeof copied->line });
    buffer_add(&merge->value, copied->line.text);
    struct sorter_record record = { buffer_slice(&merge->key), buffer_slice(&merge->identity),
                                    buffer_slice(&merge->value) };
    if (!sorter_add(merge->sorter, record))
        compare_repeat(merge, &copied->line);
}

static bool was_writing(const struct log_head *head, const struct log_filter *filter)
{
    return head->node[0] && head->saved >= filter->since && head->began <= filter->until;
}

/* Adds a sentence about the nodes, if there are any. It takes over `names`. */
static void add_shortfall(struct error *shortfall, const char *lead, json_t *names)
{
    json_t *list = joined(names);
    if (json_array_size(names) > 0)
        error_format(shortfall, "%s%s%s %s", shortfall->text, shortfall->text[0] ? "; " : "", lead,
                     json_string_value(list));
    json_decref(list);
    json_decref(names);
}

static void compare_with_fleet(const struct merge *merge, struct log_heads heads, struct error *shortfall)
{
    json_t *absent = json_array(), *behind = json_array();
    for (size_t i = 0; i < heads.count; i++) {
        const struct log_head *head = &heads.items[i];
        const json_t *seen = json_object_get(merge->nodes, head->node);
        if (!was_writing(head, merge->filter))
            continue;
        if (!seen)
            json_array_append_new(absent, view_text(slice_of(head->node)));
        else if (head->saved <= merge->filter->until &&
                 number_at(seen, "latest") + SHIPPING_DELAY < head->saved)
            json_array_append_new(behind, view_text(slice_of(head->node)));
    }
    add_shortfall(shortfall, "the files have no line, from the time asked about, of node", absent);
    add_shortfall(shortfall, "the files lack the newest lines of node", behind);
}

/* A saved log is also read with no store, as in CI. */
static void find_shortfall(const struct invocation *invocation, const struct merge *merge,
                           struct error *shortfall)
{
    struct log_source source = { 0 };
    struct error error;
    if (!log_source_is_shared(&invocation->home)) {
        json_t *names = json_array();
        for (void *each = json_object_iter(merge->nodes); each;
             each = json_object_iter_next(merge->nodes, each))
            json_array_append_new(names, view_text(slice_of(json_object_iter_key(each))));
        if (json_array_size(names) < 2 && !invocation->home.remote)
            json_array_clear(names);
        add_shortfall(shortfall, "only a node can tell whether a node is missing; the files have lines of",
                      names);
    } else if (log_source_find(&invocation->home, &source, &error)) {
        compare_with_fleet(merge, source.heads, shortfall);
    } else {
        error_format(shortfall, "the store cannot tell whether a node is missing from the files: %s",
                     error.text);
    }
    log_source_free(&source);
}

static bool merge_copies(struct log_lines *lines, const struct invocation *invocation,
                         const struct log_filter *filter, struct error *error)
{
    lines->sorter = sorter_open(error);
    struct merge merge = { .sorter = lines->sorter, .filter = filter, .nodes = json_object() };
    struct log_range wanted = log_filter_range(filter);
    struct copies_reading reading = { &wanted, &lines->arena, take_line, &merge };
    bool ok =
        lines->sorter && copies_read(invocation, &reading, error) && sorter_is_sound(lines->sorter, error);
    if (merge.damaged > DAMAGED_LINES_NAMED)
        notice("warning: %" PRIu64 " more lines are not log lines", merge.damaged - DAMAGED_LINES_NAMED);
    if (merge.altered > 0)
        notice("warning: lines left out as repeats, though their text differs: %" PRIu64
               "; run `keygate log verify --shipped`. The first is %s",
               merge.altered, merge.first_altered.text);
    if (ok)
        find_shortfall(invocation, &merge, &lines->shortfall);
    json_decref(merge.nodes);
    buffer_free(&merge.key);
    buffer_free(&merge.identity);
    buffer_free(&merge.value);
    return ok;
}

static bool open_own_log(struct log_lines *lines, const struct home *home, const struct log_filter *filter,
                         struct error *error)
{
    struct log_source source;
    if (log_source_find(home, &source, error) && log_source_has_file(&source, error))
        lines->reader = log_reader_open(source.path.text, error);
    json_t *others = json_array();
    for (size_t i = 0; i < source.heads.count; i++) {
        const struct log_head *head = &source.heads.items[i];
        if (!head->is_own && was_writing(head, filter))
            json_array_append_new(others, view_text(slice_of(head->node)));
    }
    add_shortfall(&lines->shortfall, "this is only this node's log; use --file to read it with those of",
                  others);
    log_source_free(&source);
    return lines->reader != NULL;
}

/* Lines that are still to come cannot be sorted. */
static bool open_to_follow(struct log_lines *lines, const struct invocation *invocation, struct error *error)
{
    const char *path = option_value(invocation, "file");
    if (copies_are_many(invocation))
        return FAIL(error, "--follow reads one file, such as a collector's");
    if (!file_exists(path))
        return FAIL_ERRNO(error, "cannot read %s", path);
    lines->reader = log_reader_open(path, error);
    if (lines->reader)
        log_reader_ignore_index(lines->reader);
    return lines->reader != NULL;
}

struct log_lines *log_lines_open(const struct invocation *invocation, const struct log_filter *filter,
                                 struct error *error)
{
    struct log_lines *lines = calloc(1, sizeof *lines);
    bool ok;
    if (!lines)
        ok = FAIL(error, "out of memory");
    else if (!option_value(invocation, "file"))
        ok = open_own_log(lines, &invocation->home, filter, error);
    else if (option_value(invocation, "follow"))
        ok = open_to_follow(lines, invocation, error);
    else
        ok = merge_copies(lines, invocation, filter, error);
    if (!ok) {
        log_lines_close(lines);
        return NULL;
    }
    if (lines->reader)
        log_reader_narrow(lines->reader, log_filter_range(filter));
    return lines;
}

enum log_read log_lines_next(struct log_lines *lines, struct log_line *line, struct error *error)
{
    if (lines->reader)
        return log_reader_next(lines->reader, line, error);
    struct slice value;
    if (sorter_next(lines->sorter, &value) && unpack_line(value, line))
        return LOG_LINE;
    return sorter_is_sound(lines->sorter, error) ? LOG_END : LOG_FAILED;
}

const char *log_lines_shortfall(const struct log_lines *lines)
{
    return lines->shortfall.text;
}

bool log_lines_know_all_files(const struct log_lines *lines, struct error *error)
{
    return !lines->reader || log_reader_knows_all_files(lines->reader, error);
}

void log_lines_close(struct log_lines *lines)
{
    if (!lines)
        return;
    log_reader_close(lines->reader);
    sorter_close(lines->sorter);
    arena_free(&lines->arena);
    free(lines);
}
