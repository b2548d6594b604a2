#include "keygate/audit/index.h"

#include "keygate/audit/chain.h"
#include "keygate/audit/reader.h"
#include "keygate/audit/request_id.h"

#include <unistd.h>

/* No string can hold these, since its quotes are escaped. */
#define ENTRY ",\"index\":["
#define TARGET ",\"target\":\""

#define ANY_TIME ((uint64_t)99999999999999)
#define ANY_ID ((uint64_t)0xffffff)

enum {
    SPACING = 64 * 1024,
    NEAR = SPACING + 8 * 1024,        /* within which the previous entry nearly always is */
    FAR = SPACING + 2 * LOG_LINE_MAX, /* and within which it must be */
    USUAL_LINE_MAX = 4096,
};

static const struct log_range nothing = { ANY_TIME, 0, ANY_ID, 0 }, anything = { 0, ANY_TIME, 0, ANY_ID };

static uint64_t lower(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t higher(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* False unless the text starts with a time exactly as keygate writes it. */
static bool second_of(struct slice text, uint64_t *second)
{
    static const char form[] = "0000-00-00T00:00:00.000Z";
    uint64_t digits = 0;
    if (text.len < sizeof form - 1)
        return false;
    for (size_t i = 0; i < sizeof form - 1; i++) {
        if (form[i] == '0' ? !ascii_is_digit(text.ptr[i]) : text.ptr[i] != form[i])
            return false;
        if (form[i] == '0')
            digits = digits * 10 + (uint64_t)(text.ptr[i] - '0');
    }
    *second = digits / 1000;
    return true;
}

static bool second_of_line(struct slice line, uint64_t *second)
{
    return slice_skip(&line, SLICE("{\"time\":\"")) && second_of(line, second);
}

struct log_range log_range_between(millis since, millis until)
{
    struct log_range range = anything;
    second_of(slice_of(time_format(since).text), &range.earliest);
    second_of(slice_of(time_format(until).text), &range.latest);
    return range;
}

void log_range_require_id(struct log_range *range, struct slice id)
{
    if (request_id_period(id, &range->lowest_id))
        range->highest_id = range->lowest_id;
}

bool log_range_may_have(const struct log_range *range, struct slice line)
{
    uint64_t second;
    return !second_of_line(line, &second) || (second >= range->earliest && second <= range->latest);
}

static void widen(struct log_range *range, const struct log_range *other)
{
    *range =
        (struct log_range){ lower(range->earliest, other->earliest), higher(range->latest, other->latest),
                            lower(range->lowest_id, other->lowest_id),
                            higher(range->highest_id, other->highest_id) };
}

static bool period_of_line(struct slice line, uint64_t *period)
{
    if (request_id_period(slice_of(logged_id(line).text), period))
        return true;
    /* An `admin` line about a waiting request has its id as the target. */
    struct slice rest = slice_from(line, slice_find(line, SLICE(TARGET)) + SLICE(TARGET).len);
    return request_id_period(slice_next(&rest, '"'), period);
}

void log_index_note(struct log_index *index, struct slice line)
{
    struct log_range own = { 0, ANY_TIME, ANY_ID, 0 };
    if (second_of_line(line, &own.earliest))
        own.latest = own.earliest;
    if (period_of_line(line, &own.lowest_id))
        own.highest_id = own.lowest_id;
    widen(&index->open.range, &own);
}

static void write_entry(const struct log_span *span, struct buffer *line)
{
    const struct log_range *range = &span->range;
    const uint64_t numbers[] = { span->start,   span->end,        range->earliest,
                                 range->latest, range->lowest_id, range->highest_id };
    buffer_add(line, SLICE(ENTRY));
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        buffer_add_number(line, numbers[i]);
        buffer_add_byte(line, i + 1 < COUNT_OF(numbers) ? ',' : ']');
    }
}

bool log_index_parse(struct slice line, struct log_span *span)
{
    struct log_range *range = &span->range;
    uint64_t *const numbers[] = { &span->start,   &span->end,        &range->earliest,
                                  &range->latest, &range->lowest_id, &range->highest_id };
    struct slice rest = slice_from(line, slice_find(line, SLICE(ENTRY)) + SLICE(ENTRY).len), list;
    if (!slice_take_until(&rest, ']', &list))
        return false;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (!slice_to_number(slice_next(&list, ','), LOG_FILE_END, numbers[i]))
            return false;
    }
    return span->start < span->end;
}

void log_index_write(struct log_index *index, uint64_t offset, struct buffer *line)
{
    struct log_span span = { index->open.start, offset, index->open.range };
    if (offset - span.start < SPACING)
        return;
    for (; index->count > 0; index->count--) {
        const struct log_span *before = &index->merged[index->count - 1];
        if (index->count < COUNT_OF(index->merged) &&
            (before->end - before->start) / 2 > span.end - span.start)
            break;
        span.start = before->start;
        widen(&span.range, &before->range);
    }
    index->merged[index->count++] = span;
    index->open = (struct log_span){ offset, offset, nothing };
    write_entry(&span, line);
}

void log_index_write_whole(const struct log_index *index, struct buffer *line)
{
    struct log_span whole = index->open;
    for (size_t i = 0; i < index->count; i++) {
        whole.start = lower(whole.start, index->merged[i].start);
        widen(&whole.range, &index->merged[i].range);
    }
    if (whole.start == 0 && whole.end > 0)
        write_entry(&whole, line);
}

/* Empty unless all of it can be read. */
static struct slice read_bytes(int fd, uint64_t start, uint64_t end, struct buffer *scratch)
{
    size_t len = (size_t)(end - start);
    buffer_truncate(scratch, 0);
    char *room = len > 0 ? buffer_reserve(scratch, len) : NULL;
    if (room && pread(fd, room, len, (off_t)start) == (ssize_t)len)
        buffer_commit(scratch, len);
    return buffer_slice(scratch);
}

/* The lines that start in the last `len` bytes before `end`. */
static struct slice read_lines_before(int fd, uint64_t end, size_t len, struct buffer *scratch)
{
    struct slice text = read_bytes(fd, end - lower(end, len), end, scratch);
    if (end > len)
        slice_next(&text, '\n');
    return text;
}

/* `text` is the file's bytes up to `end`. */
static bool find_last_entry(struct slice text, uint64_t end, struct log_span *span)
{
    for (size_t stop = text.len; stop > 0;) {
        const char *previous_end = memrchr(text.ptr, '\n', stop - 1);
        size_t start = previous_end ? (size_t)(previous_end - text.ptr) + 1 : 0;
        if (log_index_parse(slice_from(slice_head(text, stop), start), span) &&
            span->end == end - (text.len - start))
            return true;
        stop = start;
    }
    return false;
}

static bool entry_before(int fd, uint64_t end, struct buffer *scratch, struct log_span *span)
{
    return find_last_entry(read_lines_before(fd, end, NEAR, scratch), end, span) ||
           (end > NEAR && find_last_entry(read_lines_before(fd, end, FAR, scratch), end, span));
}

static bool entry_at(int fd, uint64_t offset, uint64_t size, struct buffer *scratch, struct log_span *span)
{
    struct slice text = read_bytes(fd, offset, lower(offset + USUAL_LINE_MAX, size), scratch);
    if (!slice_has(text, '\n'))
        text = read_bytes(fd, offset, lower(offset + LOG_LINE_MAX, size), scratch);
    return log_index_parse(slice_next(&text, '\n'), span) && span->end == offset;
}

static bool is_authentic(const struct digest *key, struct slice line, struct chained *chained)
{
    return chain_parse(line, chained) && chain_is_authentic(key, line);
}

/* What is recovered goes into later entries, and the chain then vouches for those. */
static void recover_merged(struct log_index *index, const struct digest *key, int fd, uint64_t size,
                           struct buffer *scratch)
{
    struct log_span span;
    if (!entry_before(fd, size, scratch, &span))
        return;
    for (uint64_t offset = span.end;
         index->count < COUNT_OF(index->merged) && entry_at(fd, offset, size, scratch, &span) &&
         is_authentic(key, slice_first_line(buffer_slice(scratch)), &(struct chained){ 0 });
         offset = span.start) {
        memmove(index->merged + 1, index->merged, index->count++ * sizeof span);
        index->merged[0] = span;
    }
}

static void recover_open(struct log_index *index, const struct digest *key, struct slice lines)
{
    struct chained previous = { 0 }, chained;
    for (bool is_first = true; lines.len > 0; is_first = false, previous = chained) {
        struct slice line = slice_next(&lines, '\n');
        if (!is_authentic(key, line, &chained) || (!is_first && !chain_follows(&chained, &previous.self))) {
            index->open.range = anything;
            return;
        }
        log_index_note(index, line);
    }
}

void log_index_recover(struct log_index *index, const struct digest *key, int fd, uint64_t size)
{
    struct buffer scratch = { 0 };
    index->count = 0;
    recover_merged(index, key, fd, size, &scratch);
    struct slice rest = index->count > 0 ? read_bytes(fd, index->merged[index->count - 1].end, size, &scratch)
                                         : read_lines_before(fd, size, NEAR, &scratch);
    if (rest.len == 0)
        index->count = 0; /* spans must adjoin */
    index->open = (struct log_span){ size - rest.len, size, nothing };
    recover_open(index, key, rest);
    buffer_free(&scratch);
}

static bool wants_any_id(const struct log_range *wanted)
{
    return wanted->lowest_id == 0 && wanted->highest_id == ANY_ID;
}

bool log_span_may_have(const struct log_span *span, const struct log_range *wanted)
{
    const struct log_range *range = &span->range;
    bool has_id = range->lowest_id <= wanted->highest_id && range->highest_id >= wanted->lowest_id;
    return range->earliest <= wanted->latest && range->latest >= wanted->earliest &&
           (has_id || wants_any_id(wanted));
}

static bool is_wanted_whole(const struct log_span *span, const struct log_range *wanted)
{
    const struct log_range *range = &span->range;
    return range->earliest >= wanted->earliest && range->latest <= wanted->latest &&
           range->lowest_id >= wanted->lowest_id && range->highest_id <= wanted->highest_id;
}

static void add_span(struct buffer *spans, uint64_t start, uint64_t end)
{
    buffer_add(spans, (struct slice){ (const char *)&(struct log_span){ .start = start, .end = end },
                                      sizeof(struct log_span) });
}

void log_index_select(int fd, uint64_t size, const struct log_range *wanted, struct buffer *spans)
{
    struct buffer scratch = { 0 };
    struct log_span span;
    uint64_t end = LOG_FILE_END; /* of the part that is being extended backwards */
    for (bool found = entry_before(fd, size, &scratch, &span); found;) {
        if (!log_span_may_have(&span, wanted)) {
            if (span.end < end)
                add_span(spans, span.end, end);
            end = span.start;
        } else if (!is_wanted_whole(&span, wanted)) {
            found = entry_before(fd, span.end, &scratch, &span);
            continue;
        }
        found = entry_at(fd, span.start, size, &scratch, &span);
    }
    if (end > 0)
        add_span(spans, 0, end);
    buffer_free(&scratch);
}
