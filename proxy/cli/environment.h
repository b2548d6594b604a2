/* A sandbox's variables, in the forms that shells, Docker and Kubernetes read. */
#pragma once

#include "command.h"

enum format { FORMAT_SHELL, FORMAT_JSON, FORMAT_DOCKER, FORMAT_K8S };

/* Where a pod is taken to mount the bundle, unless --ca-dir says otherwise. */
#define K8S_CA_DIR "/etc/keygate"

MUST_USE bool format_parse(const char *name, enum format *format);
MUST_USE bool environment_print(const char *sandbox, json_t *variables, enum format format,
                                struct error *error);

#define SAVED_SCRIPT "with-env"
/* Writes the bundle into the folder, and SAVED_SCRIPT, which runs its arguments with the variables. */
MUST_USE bool environment_save(const struct home *home, json_t *variables, const char *folder,
                               struct error *error);
