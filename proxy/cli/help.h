/* Help, made from the commands' tables. */
#pragma once

#include "command.h"

/* The options that every command takes. */
extern const struct option common_options[];
/* And those of a command that `is_remote`. */
extern const struct option remote_options[];
/* What keygate is for, in a sentence; and the commands of a first run, a line each. */
extern const char help_purpose[], help_first_run[];

/* Help that was not asked for goes to standard error, and is a usage error. */
MUST_USE enum status help_overview(bool asked);
MUST_USE enum status help_command(const struct command *command);

/* Whether the words start with a group, such as "secret", but name no command in it. */
bool help_is_group(char **words);
MUST_USE enum status help_group(char **words, bool asked);
