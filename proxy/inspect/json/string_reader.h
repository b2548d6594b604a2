/* Finding the end of a JSON string, and checking it on the way. Strings are most of what agents send. */
#pragma once

#include "keygate/base/slice.h"
#include "keygate/base/vectors.h"

/*
 * `at` is where a character of a string starts, such as just after its opening quote. Gives the place just
 * after the closing quote, or NULL if the string is malformed or has not ended before `end`.
 */
typedef const char *string_reader(const char *at, const char *end);

/* The fastest that this processor can run. All give the same results. */
string_reader *json_string_reader(void);

string_reader json_read_string_plainly;
string_reader json_read_string_128;
string_reader json_read_string_256;
