/* Checks copies of the logs of any number of nodes. The order of their lines, and repeats, do not matter. */
#pragma once

#include "source.h"

/*
 * `*report` gets `repeats`, and in `nodes` a row for each: its `node`, `result`, `lines`, `first_seq` and
 * `last_seq`, and of its first fault the `detail`, with `file` and `line` if it has a place. Faults that
 * belong to no node are in a row whose `node` is empty. What is missing from before `since` is no fault.
 */
MUST_USE bool verify_copies(const struct invocation *invocation, const struct log_source *source,
                            millis since, json_t **report, struct error *error);
