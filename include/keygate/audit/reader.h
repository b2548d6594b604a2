/* Reads a log from its oldest line on: the rotated files (PATH.1, PATH-DATE, gzipped or not), then PATH. */
#pragma once

#include "keygate/audit/index.h"
#include "keygate/base/error.h"

/* No line that keygate writes is longer. */
enum { LOG_LINE_MAX = 512 * 1024 };

struct log_line {
    struct slice text; /* valid until the next read */
    const char *file;  /* valid until the reader is closed */
    uint64_t number;   /* in its file; 0 once a part of that has been skipped */
    uint64_t offset;
};

enum log_read { LOG_LINE, LOG_END, LOG_FAILED };

struct log_reader;

/* A log that does not exist yet is empty. */
MUST_USE struct log_reader *log_reader_open(const char *path, struct error *error);
/* After LOG_END it can be called again for lines written since, also across a rotation. */
MUST_USE enum log_read log_reader_next(struct log_reader *reader, struct log_line *line, struct error *error);
/* After the last LOG_END, gives the text that follows the last line end. False if there is none. */
MUST_USE bool log_reader_unended_line(struct log_reader *reader, struct log_line *line);
/* False if a rotated file has none of keygate's lines, as when it is compressed with xz. */
MUST_USE bool log_reader_knows_all_files(const struct log_reader *reader, struct error *error);
/* Skips every rotated file but the newest. */
void log_reader_skip_old(struct log_reader *reader);
/* From now on, leaves out most lines that are outside the range, and reads little of them. */
void log_reader_narrow(struct log_reader *reader, struct log_range wanted);
/* Has a narrowed reader look at every line. In a copy, lines may have been moved behind an index entry. */
void log_reader_ignore_index(struct log_reader *reader);

/* A position in the log that stays valid when its file is renamed or compressed. All zeros is the log's end.
 */
struct log_place {
    uint64_t file; /* made from the file's first line */
    uint64_t offset;
};

/*
 * For reading from the newest line back. It moves `place` back by about `bytes`, or to the start of a
 * compressed file, and has the reader give just the lines in between, oldest first. False if nothing is
 * before the place, or its file has been deleted.
 */
MUST_USE bool log_reader_step_back(struct log_reader *reader, struct log_place *place, uint64_t bytes);
/* Has the reader go on from the line at a place in one of its files, to the end of the log. */
void log_reader_resume_at(struct log_reader *reader, struct log_place place);
/* Closes the files, and frees the reader. Takes NULL. */
void log_reader_close(struct log_reader *reader);
