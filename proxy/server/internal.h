#pragma once

#include "keygate/admin/api.h"
#include "keygate/server/server.h"

/* The old server's side of a restart, and the time for which it overlaps with others. */
struct handover_state {
    struct event *orders; /* from the starter */
    struct event *launch; /* from the launcher of a restart that is under way, or NULL */
    struct event *tick;   /* it runs during an overlap */
    bool has_successor;   /* so the home's sockets are another's concern */
    millis opens_by;      /* while it holds the proxy's connections back for runs to join; or 0 */
    bool is_reloading;
    uint64_t reloads; /* the roster's count when that reload began */
    millis deadline, next_census;
};

struct server {
    struct control control;
    struct event_base *base;
    struct loop loop; /* borrows the base, for the jobs */
    struct jobs *jobs;
    struct admin_server *admin;
    struct web *web;
    struct event *tick, *bell, *news, *drain_poll, *hang_up, *terminate, *interrupt;
    millis drain_deadline;
    bool was_signalled;
    int starter, launcher; /* channels, or -1 */
    struct handover_state handover;
    diagnostics_printer *print_diagnostics;
};

/* server.c. Lets open requests finish within shutdown_timeout, here and in older processes, and then exits.
 */
void server_drain(struct server *server);

/* handover.c. Listens to the starter, and attends to the older processes if there are any. */
MUST_USE bool handover_start(struct server *server);
/* Starts accepting the proxy's connections, once the old server's runs have joined this one. */
void handover_open(struct server *server);
void handover_stop(struct server *server);
