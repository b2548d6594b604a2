/* Reads a log from its oldest line on: the rotated files (PATH.1, PATH-DATE, gzipped or not), then PATH. */
#pragma once

#include "keygate/base/error.h"
#include "keygate/base/slice.h"

/* No line that keygate writes is longer. */
enum { LOG_LINE_MAX = 512 * 1024 };

struct log_line {
    struct slice text; /* valid until the next read */
    const char *file;  /* valid until the reader is closed */
    uint64_t number;
};

enum log_read { LOG_LINE, LOG_END, LOG_FAILED };

struct log_reader;

/* A log that does not exist yet is empty. */
MUST_USE struct log_reader *log_reader_open(const char *path, struct error *error);
/* After LOG_END it can be called again for lines written since, also across a rotation. */
MUST_USE enum log_read log_reader_next(struct log_reader *reader, struct log_line *line, struct error *error);
/* Skips every rotated file but the newest. */
void log_reader_skip_old(struct log_reader *reader);
void log_reader_close(struct log_reader *reader);
