/* The lines that a command answers from: this node's log, or the copies of --file merged by time. */
#pragma once

#include "source.h"

#include "keygate/audit/filter.h"
#include "keygate/audit/reader.h"

struct log_lines;

/* It leaves out many of the lines that cannot pass the filter, but no response to a request that may. */
MUST_USE struct log_lines *log_lines_open(const struct invocation *invocation,
                                          const struct log_filter *filter, struct error *error);
/* With --follow, it can be called again after LOG_END. */
MUST_USE enum log_read log_lines_next(struct log_lines *lines, struct log_line *line, struct error *error);
/* Why the lines may not be the whole fleet's, or "". */
const char *log_lines_shortfall(const struct log_lines *lines);
/* False if a rotated file has none of keygate's lines. */
MUST_USE bool log_lines_know_all_files(const struct log_lines *lines, struct error *error);
/* Takes NULL. */
void log_lines_close(struct log_lines *lines);

/* Says on standard error that a line is not keygate's. */
void log_line_warn_of_damage(const struct log_line *line);
