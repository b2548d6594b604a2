/* The two pattern languages of the policy. Matching never takes more than pattern length times text length.
 */
#pragma once

#include "keygate/base/slice.h"

enum { GLOB_MAX = 2048 };

/*
 * A path pattern. `*` stays within a segment, and alone it needs at least one character. A segment `**` spans
 * any number of segments, none included.
 */
bool glob_match_path(struct slice pattern, struct slice path, bool ignore_case);
/* False if `**` shares a segment with anything else. */
bool glob_is_path(struct slice pattern);

/*
 * A value pattern of at most GLOB_MAX bytes. `*` matches no comma, semicolon, `@`, angle bracket, white space
 * or control character, so it cannot run on into a second item of a list. `**` matches anything.
 */
bool glob_match_value(struct slice pattern, struct slice value);
/* As glob_match_value(), ignoring the case of ASCII letters. */
bool glob_match_value_nocase(struct slice pattern, struct slice value);
/*
 * As glob_match_value(), and counts its work down from `*steps_left`. If that reaches 0, the result means
 * nothing.
 */
bool glob_match_value_within(struct slice pattern, struct slice value, bool ignore_case,
                             uint64_t *steps_left);
