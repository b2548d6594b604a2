/* Which of the log's lines a command or the console takes. */
#pragma once

#include "keygate/audit/index.h"
#include "keygate/audit/request_id.h"

#include <jansson.h>

enum { LOG_WORDS_MAX = 16 }; /* each is a pass over every line */

/* A line must meet all that is set. NULL and 0 ask nothing. */
struct log_filter {
    const char *sandbox, *owner, *credential, *decision, *event, *id, *host;
    uint64_t key_version; /* of `credential`. A line that does not tell the version passes. */
    const char *words;    /* each must be in the line's URL or in one of its values, in either case */
    millis since, until;  /* `until` is NEVER for no limit */
};

/* The times and ids that a line must have to pass, for log_reader_narrow(). */
struct log_range log_filter_range(const struct log_filter *filter);
/* False only if the line cannot pass, whatever its time. It is far quicker than parsing the line. */
bool log_filter_may_pass(const struct log_filter *filter, struct slice text);
/* Whether the line meets all of the filter but `since` and `until`. */
bool log_filter_matches(const struct log_filter *filter, const json_t *line);
/* Whether the line's time is within `since` and `until`. */
bool log_filter_has_time_of(const struct log_filter *filter, const json_t *line);

/* The version of the credential's key that a line names, or 0 if it names none. */
uint64_t logged_key_version(const json_t *line, const char *credential);
/* Appends a line's URL without its query, or HOST:PORT for a tunnel. */
void logged_write_url(const json_t *line, struct buffer *out);
