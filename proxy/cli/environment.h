/* A sandbox's variables, in the forms that shells, Docker and Kubernetes read. */
#pragma once

#include "command.h"

enum format { FORMAT_SHELL, FORMAT_JSON, FORMAT_DOCKER, FORMAT_K8S };

/* Where a pod is taken to mount the Secret, unless --ca-dir says otherwise. */
#define K8S_CA_DIR "/etc/keygate"

MUST_USE bool format_parse(const char *name, enum format *format);
MUST_USE bool environment_print(const struct home *home, const char *sandbox, json_t *variables,
                                enum format format, struct error *error);
