/*
 * The log's index, which is part of the log. About every 64 KiB, a line has the member
 * `"index":[START,END,EARLIEST,LATEST,LOWEST,HIGHEST]`. It gives the range of the times and of the request
 * ids in the bytes from START to END, and END is where that line itself starts. Spans are merged as digits
 * carry in a binary count, so a reader passes over any part of a file in a few steps. Nothing assumes that
 * times rise.
 *
 * A reader uses an entry only if it stands at END. So a log that was filtered, joined or written without an
 * index is simply read whole.
 */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/hmac.h"
#include "keygate/base/units.h"

/* Both ends are included. Times are the digits of a UTC second, as in 20300102030405. Ids are their last six
 * hex digits, which request_id_new() takes from the clock. */
struct log_range {
    uint64_t earliest, latest, lowest_id, highest_id;
};

/* The range of lines between two times, with any id. */
struct log_range log_range_between(millis since, millis until);
/* Narrows the range to the lines about this request. Text that is no id leaves it as it is. */
void log_range_require_id(struct log_range *range, struct slice id);
/* False only if the line is certainly outside the range. It reads a few bytes, and parses nothing. */
bool log_range_may_have(const struct log_range *range, struct slice line);

/* The lines that start at an offset from `start` up to, but not including, `end`. */
struct log_span {
    uint64_t start, end;
    struct log_range range;
};

#define LOG_FILE_END ((uint64_t)INT64_MAX)

/* Gives the line's entry, if it has one. */
MUST_USE bool log_index_parse(struct slice line, struct log_span *span);
/* False only if no line of the span is in the wanted range. */
bool log_span_may_have(const struct log_span *span, const struct log_range *wanted);
/*
 * Appends a `struct log_span` for each part of an uncompressed file that may have wanted lines, from the last
 * part to the first. The last part runs to LOG_FILE_END. `spans` fails if memory runs out.
 */
void log_index_select(int fd, uint64_t size, const struct log_range *wanted, struct buffer *spans);

/* What the writer knows of its file. */
struct log_index {
    struct log_span merged[48]; /* oldest first; each is less than half as long as the one before */
    size_t count;
    struct log_span open; /* the lines since the last entry. The writer keeps its end at the file's. */
};

/*
 * Rebuilds the writer's index from the end of a file of `size` bytes. Only lines whose MAC is right are
 * trusted to narrow later entries.
 */
void log_index_recover(struct log_index *index, const struct digest *key, int fd, uint64_t size);
/* Adds an entry to the line that is being written at `offset`, if one is due. */
void log_index_write(struct log_index *index, uint64_t offset, struct buffer *line);
/* Widens the open span to cover a line, chained or not. */
void log_index_note(struct log_index *index, struct slice line);
/* Adds one entry for the whole of a file to the first line of the next, so that it need not be decompressed.
 */
void log_index_write_whole(const struct log_index *index, struct buffer *line);
