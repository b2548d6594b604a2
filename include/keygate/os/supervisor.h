/* Telling systemd how the server is, by the protocol of sd_notify(3). Without NOTIFY_SOCKET, nothing is sent.
 */
#pragma once

#include "keygate/base/units.h"

#include <sys/types.h>

/*
 * Takes NOTIFY_SOCKET out of the environment, so that no program which this one starts can speak for it.
 * Call it before any thread or process is started.
 */
void supervisor_claim(void);

/* Tells systemd that the server is serving. */
void supervisor_ready(void);
/* Tells systemd that a reload has begun. supervisor_ready() must follow, whether or not it worked. */
void supervisor_reloading(void);
/* Tells systemd that the server is stopping. `drain` is how long open requests may still take. */
void supervisor_stopping(millis drain);
/* Tells systemd that another process is the server from now on. This one then tells it nothing more. */
void supervisor_follow(pid_t successor);
/* What NOTIFY_SOCKET was, or an empty string. */
const char *supervisor_socket(void);
