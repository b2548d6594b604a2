/* Lines of NAME=VALUE, as .env files and shells have them. Nothing in a value is expanded. */
#pragma once

#include "keygate/base/slice.h"

struct assignment {
    struct slice name, value; /* the value has no quotes, comment or white space around it */
    bool is_unclosed;         /* its quote never ends */
};

/* Reads the line at the start, or several if a quoted value spans them. False if it is no assignment. */
MUST_USE bool dotenv_take(struct slice *rest, struct assignment *assignment);
/* Without white space, visible or not, at either end. */
struct slice dotenv_trim(struct slice text);
/* Whether it has a character that cannot be seen, other than the space. */
bool dotenv_has_invisible(struct slice text);
/* Without one pair of quotes around it, straight or curly. */
struct slice dotenv_unquote(struct slice text);
