/*
 * Variables in patterns. A policy writes {NAME} or {NAME:encoded}. A compiled pattern has what was between
 * the braces between two delimiters instead, so that no brace that stands for itself is taken for a variable.
 */
#pragma once

#include "keygate/base/glob.h"
#include "keygate/policy/variables.h"

/* No path holds a backslash in any reading, and no line of a policy holds a CR. */
enum delimiter { PATH_DELIMITER = '\\', TEXT_DELIMITER = '\r' };

struct rule_variable {
    struct slice name, written;
    enum { FORM_PLAIN, FORM_ENCODED, FORM_LITERAL } form; /* {NAME:literal} is the text {NAME} */
};

bool variable_name_is_valid(struct slice name);
/* Takes the text up to the next variable as written, and that variable. {{NAME}} and ${NAME} are only text.
 */
MUST_USE bool variable_take(struct slice *rest, struct slice *before, struct rule_variable *variable);
/* The first that takes a value; empty if there is none. */
struct slice variable_first_name(struct slice text);

/* The loader refuses a pattern that could outgrow this. */
struct room {
    char text[GLOB_MAX];
};

struct slice fill_variables(struct slice pattern, enum delimiter delimiter, bool encodes, struct slice values,
                            struct room *room);

/* Each gives the pattern itself if it has no variable. The values must have passed profile_is_filled(). */
static inline struct slice fill_text(struct slice pattern, struct slice values, struct room *room)
{
    return values.len == 0 ? pattern : fill_variables(pattern, TEXT_DELIMITER, true, values, room);
}

static inline struct slice fill_path(const struct path_pattern *path, unsigned reading, struct slice values,
                                     struct room *room)
{
    struct slice pattern = path->readings[reading];
    return values.len == 0
               ? pattern
               : fill_variables(pattern, PATH_DELIMITER, !(reading & PATH_SPLIT_ESCAPED), values, room);
}

/* False if the values make no host name, or would bring a scheme or a port of their own. */
MUST_USE bool fill_host(const char *template, struct slice values, struct host_pattern *host);
/* That a value has the `segments` of a preset's parameter, and none of its refused endings. */
extern const struct demand_kind parameter_demand;

/* With each / as %2F if it `is_encoded`. */
void value_write(struct slice value, bool is_encoded, struct buffer *out);
