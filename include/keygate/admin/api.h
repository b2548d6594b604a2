/* The admin API: JSON in, JSON out. The server runs it for its socket; with no server, a command runs it
 * itself. */
#pragma once

#include "keygate/admin/web.h"
#include "keygate/control/control.h"

#include <jansson.h>

/* What a channel from `keygate run` holds. */
struct run_slot {
    struct sandbox *sandbox; /* or NULL */
    int passed;              /* the descriptor that came with this call, or -1 */
    bool is_watching;        /* so it is sent { waiting } when another request begins to wait */
    uint64_t items_told;
};

/* The calls of a remote run that bear its own login, and need no token. The first becomes a jail's
 * connection. */
#define RUN_LINK_PREFIX "/v1/link/"
#define RUN_CONNECT_PATH RUN_LINK_PREFIX "connect"
#define RUN_PROTOCOL "keygate-run"
/* The header of its 101 that names the tally which counts that connection. */
#define RUN_TALLY_FIELD "Keygate-Tally"

struct admin_call {
    const char *method, *path;
    json_t *input;        /* an object, or NULL */
    struct run_slot *run; /* NULL unless it came over such a channel */
};

/* The body is an object, or NULL if memory ran out. It has `error` unless the status is 200. */
struct admin_reply {
    int status;
    json_t *body;
    bool is_unconfirmed; /* it tells of a change that other nodes may lack: see admin_confirm() */
    bool is_search; /* only for the HTTP servers: the body is the input of a search that has yet to be made */
    struct sandbox
        *joined; /* only for the admin port: a reference to the sandbox whose connection this becomes */
};

/* A reply that is held back until every node has its change, or has lost its lease. Its `nodes` then says
 * which. */
struct admin_wait {
    struct confirmation confirmation;
    struct admin_reply reply;
    void (*ready)(struct admin_wait *wait); /* may be NULL; it takes over the reply */
};

/* Starts waiting for the other nodes to confirm the change that `wait->reply` tells of. */
void admin_confirm(struct control *control, struct admin_wait *wait);

/* Handles a call on the control thread. `actor` is whom the audit log names for it. */
MUST_USE struct admin_reply admin_handle(struct control *control, const struct admin_call *call,
                                         const char *actor);

/* Sends the call to the running server, or else takes the lock and handles it here. */
MUST_USE bool admin_send(const struct home *home, const struct admin_call *call, struct admin_reply *reply,
                         struct error *error);

struct admin_server;

/* Serves the home's two sockets from the control thread's loop. */
MUST_USE struct admin_server *admin_server_start(struct control *control, struct event_base *base,
                                                 struct web *web, struct error *error);
/* Leaves new calls and runs to a newer process, and has each run join that one too. */
void admin_server_retire(struct admin_server *server);
/* Whether it has retired, and no caller would fail if it stopped. */
bool admin_server_is_deserted(const struct admin_server *server);
/* Leaves new runs waiting for the next process. */
void admin_server_defer_runs(struct admin_server *server);
/* Closes the sockets, and frees the server. */
void admin_server_stop(struct admin_server *server);

/* Makes jansson and libevent wipe what they free, since keys pass through both. Call it before using either.
 */
void admin_wipe_library_memory(void);

/* Looks up the name of this process's user now, since a confined server cannot ask a directory service. */
void admin_remember_own_user(void);
