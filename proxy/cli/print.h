/* Output for people. Text that came from anywhere else is escaped, so it stays text in a terminal. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/name.h"
#include "keygate/base/view.h"
#include "keygate/ini/diagnostics.h"

#include <jansson.h>

/* One line on standard output. */
PRINTF_LIKE(1, 2) void say(const char *format, ...);
/* The same on standard error. */
PRINTF_LIKE(1, 2) void complain(const char *format, ...);
/* As say(), for text that may be long or hold NUL, after `lead`. */
void say_text(const char *lead, struct slice text);
void print_json(const json_t *value);

/* On standard error, as FILE:LINE: error: MESSAGE. The first takes what view_diagnostics() made. */
void print_findings(const json_t *object);
void print_diagnostics(const struct diagnostics *diagnostics);

/* `rows` is an array of arrays of strings; the first row is the heading. Takes it over. */
void print_table(json_t *rows);

/* "in 29d", "3m ago", or "never", from a member that is a time or null. */
struct time_text when_at(const json_t *object, const char *key);
/* Which nodes have confirmed a change, if the store is shared. */
void say_nodes(const json_t *reply);

struct phrase {
    char text[3 * NAME_SIZE];
};

/* "NAME", or "NAME of OWNER". */
struct phrase secret_title(const json_t *view);
/* "Cut 1 stream." */
struct phrase streams_cut(const json_t *reply);
/* The first few strings of an array, with commas; the result is the caller's to json_decref(). */
json_t *joined(const json_t *array);
/* All of them, for a list that a person acts on. */
json_t *joined_whole(const json_t *array);
/* Puts each of a reply's `warnings` on standard error. */
void print_warnings(const json_t *reply);
