/* Help, made from the commands' tables. `commands` ends with NULL. */
#pragma once

#include "command.h"

/* The options that every command takes. */
extern const struct option common_options[];

/* Help that was not asked for goes to standard error, and is a usage error. */
enum status help_overview(const struct command *const commands[], bool asked);
enum status help_command(const struct command *command);

/* Whether the words start with a group, such as "secret", but name no command in it. */
bool help_is_group(const struct command *const commands[], char **words);
enum status help_group(const struct command *const commands[], char **words, bool asked);
