/* name=value pairs, as in a query string or an application/x-www-form-urlencoded body. */
#pragma once

#include "keygate/base/slice.h"

/* The name and the value are still escaped, and point into the text that was read. */
struct parameter {
    struct slice name, value;
    bool has_equals;
    bool after_semicolon; /* only servers that also split at `;` see this one */
};

/* Start with { .rest = text }. */
struct query_cursor {
    struct slice rest;
    struct slice pieces;
};

/*
 * Gives each parameter between ampersands, then each that follows a semicolon inside it. Callers that must
 * see whatever any server could see take both.
 */
MUST_USE bool query_next(struct query_cursor *cursor, struct parameter *parameter);

enum name_match {
    NAME_DIFFERS,
    NAME_RESEMBLES, /* the same to some servers: another case, name[], or behind a semicolon */
    NAME_EQUALS,
};

/* How nearly the parameter's name, once decoded, is `name`. */
enum name_match parameter_is_named(const struct parameter *parameter, struct slice name);
/* Whether some server could take it for the field `name`, or for a part of it: name[part], name.part. */
bool parameter_is_within(const struct parameter *parameter, struct slice name);
/* Whether its value is a method to run instead, as for Rails, Google or Salesforce. */
bool parameter_overrides_method(const struct parameter *parameter);
