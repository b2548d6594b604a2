/* The admin API and the console over HTTP. Calls are handled on the control thread's loop. */
#pragma once

#include "keygate/control/control.h"
#include "keygate/net/job.h"

struct web;

/* Tries the certificate and binds the port for a later web_start(), so that a failure shows early. */
MUST_USE bool web_reserve(const struct admin_settings *settings, struct error *error);
/*
 * Opens `admin_listen`, if the policy has one. Call it before control_start(), so that no worker ever judges
 * an address without knowing this one.
 */
MUST_USE struct web *web_start(struct control *control, struct event_base *base, struct jobs *jobs,
                               struct error *error);
/* After a reload: takes up the certificate and `admin_url`, and adds to `warning` what it cannot. */
void web_refresh(struct web *web, struct error *warning);
/* Whether it has retired, and its last connection has ended. */
bool web_is_deserted(const struct web *web);
/* Closes the port and its connections, and frees the server. */
void web_stop(struct web *web);
