/* Searching the log's files for the console, from the newest line back, a page at a time. */
#pragma once

#include "keygate/admin/api.h"
#include "keygate/audit/filter.h"

#include <stdatomic.h>

/* Both read a call's input. The filter points into it. */
MUST_USE bool traffic_filter_read(const json_t *input, struct log_filter *filter, struct error *error);
MUST_USE bool traffic_search_check(const json_t *input, struct error *error);

/*
 * Gives the reply to an input that has been checked. It touches nothing shared, so any thread may call it. It
 * gives up once `*is_unwanted` is set.
 */
MUST_USE struct admin_reply traffic_search(const char *log_path, const json_t *input,
                                           const atomic_bool *is_unwanted);
