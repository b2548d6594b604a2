/* Calling the admin API from a command. */
#pragma once

#include "command.h"

/* Shows a reply to a person. */
typedef void reply_printer(const struct invocation *invocation, const json_t *reply);

/*
 * A {} in `route` stands for `name`. Takes over `input`; with none, the call is a GET. Prints any warning or
 * error. On success, `*reply` is the caller's to json_decref().
 */
MUST_USE enum status ask(const struct invocation *invocation, const char *route, const char *name,
                         json_t *input, json_t **reply);

/* The same with the first argument as the name, and then prints the reply, or only its `member`, as asked. */
MUST_USE enum status ask_and_print(const struct invocation *invocation, const char *route, json_t *input,
                                   const char *member, reply_printer *print);

/* An object of the command's own options that were given, but for `except`. A dash in a name becomes `_`. */
MUST_USE json_t *options_as_input(const struct invocation *invocation, const char *except);
/* An array of those of an option that may be repeated. */
json_t *option_values(const struct invocation *invocation, const char *name);
void input_set(json_t *input, const char *key, const char *text);
/* From the file if there is a path, and else from `text`. */
MUST_USE bool input_set_body(json_t *input, const char *path, const char *text, struct error *error);

/* Reads a key from the terminal without echo, or else from standard input, into `input`'s "value". */
MUST_USE bool input_read_hidden(json_t *input, const char *prompt, struct error *error);
