/*
 * The parts of the admin server. It is built on the proxy's own streams and HTTP/1.1 parser: evhttp shows a
 * request only once it holds the whole body, cannot limit its connections, and crashes if an allocation fails
 * as it accepts one.
 *
 * Connections are served by a thread of their own, which hands each request to the control thread. So a
 * revocation is heard, and put in force with a stopgap, whatever the control thread is waiting for.
 */
#pragma once

#include "admin/metrics/metrics.h"

#include "keygate/admin/api.h"
#include "keygate/admin/views.h"
#include "keygate/control/issuers.h"
#include "keygate/http/request.h"
#include "keygate/net/job.h"
#include "keygate/net/timer.h"

#include <event2/event_struct.h>

enum { WEB_RESPONSE_MAX = 1024 * 1024 * 1024 };

enum web_entrance { WEB_PORT, WEB_SOCKET, WEB_ENTRANCES };

/* Wakes one thread's loop from another thread. */
struct web_bell {
    int fd;
    struct event event;
    void (*ring)(struct web *web);
    struct web *web; /* NULL until it is set up */
};

struct web {
    struct control *control;
    struct tokens tokens;

    /* The control thread changes these only while it has suspended the workers. */
    struct origin url; /* `admin_url`; port 0 if there is none */
    SSL_CTX *tls;      /* or NULL */

    /* These are the control thread's. */
    struct survey survey;
    struct endpoint asked; /* `admin_listen` as it was at the start, or zeroed */
    struct jobs *jobs;
    struct jobs *searches; /* NULL until the first. They queue apart, so that a reload does not wait. */
    pthread_t thread;
    bool has_thread;

    /* These are for both. */
    _Atomic int listeners[WEB_ENTRANCES]; /* -1 until it is open */
    atomic_bool is_stopping, is_deserted, has_new_keys;
    _Atomic millis idle_allowance; /* 0 until it has retired; then how long it keeps an idle connection */
    struct web_bell control_bell, own_bell;
    pthread_mutex_t mutex; /* for the two lists of calls */
    struct list queued, answered;

    /* These are its own thread's. */
    struct loop loop;
    struct event acceptable[WEB_ENTRANCES];
    bool is_accepting[WEB_ENTRANCES];
    struct timer sweep, patience;
    struct list calls;
    struct list strangers,
        members; /* the port's connections, by whether a token has come on them; oldest first */
    struct list locals;
};

/* What is kept of a request's head. */
struct web_request {
    const char *method;
    char path[256];
    char bearer[OIDC_TOKEN_MAX + 2]; /* an admin token or an issuer's; cut if it is longer than either */
    enum role role;                  /* that an issuer's token asks for; ROLES if any will do */
    millis logged_in;                /* as the client tells it; or NEVER */
    struct ip_text peer;             /* on the port */
    uint64_t awaited_fetch;          /* see struct shown_token */
    struct error cause;              /* of the refusal of an issuer's token */
    const struct actor *local;       /* who is at the other end of the socket; NULL for the port */
    bool is_api, has_token, keep_alive;
    size_t body_max;
};

/* Why a request is turned away. The status is 0 if it is not. */
struct http_error {
    int status;
    const char *why;
};

#define HTTP_ERROR(status, why) ((struct http_error){ status, why })
#define NO_HTTP_ERROR HTTP_ERROR(0, NULL)
/* No error yet: the head is to be screened again once an issuer's keys have been fetched. */
#define AWAITS_KEYS HTTP_ERROR(102, "")
#define NO_TOKEN HTTP_ERROR(401, "this needs a valid admin token, as Authorization: Bearer TOKEN")

#define LOGIN_PATH "/v1/login"
#define RELOAD_PATH "/v1/reload"
#define METRICS_PATH "/metrics"

/* web.c. Opens a loopback port, unless some port is open already. */
MUST_USE bool web_ensure_open(struct web *web, struct error *error);

/* thread.c. `base` is the control thread's. The second starts the thread, and the third ends it. */
MUST_USE bool web_prepare_thread(struct web *web, struct event_base *base, struct error *error);
MUST_USE bool web_start_thread(struct web *web, struct error *error);
void web_stop_thread(struct web *web);
/* Takes over `fd`, a listening socket. */
void web_accept_on(struct web *web, enum web_entrance entrance, int fd);
/* Stops accepting, and closes each connection after its next answer. */
void web_retire(struct web *web);
void web_ring(const struct web_bell *bell);

/* calls.c: requests on their way to the control thread and back. */
struct web_call;
typedef void web_answer_taker(void *context, struct buffer *response, struct passed_stream joined);
/*
 * Takes over `body`. `answer` is later called with the whole response, which it takes over. The tag of
 * `joined` is set if the connection is to become that sandbox's. NULL without memory.
 */
MUST_USE struct web_call *web_call_start(struct web *web, const struct web_request *request,
                                         struct buffer *body, web_answer_taker *answer, void *context);
/* Nobody waits for its answer any more. A revocation or a pause is still carried out. It takes NULL. */
void web_call_abandon(struct web_call *call);
/* For the server's own thread: passes on the answers that have come; and applies stopgaps for calls that
 * wait. */
void web_calls_collect(struct web *web);
void web_calls_apply_stopgaps(struct web *web);
/* For the same thread: ends old processes that a restriction is kept from, since they have no stopgap. */
void web_calls_end_uninformed(struct web *web);
/* For the control thread: handles the oldest; and once the other thread has ended, handles and frees the
 * rest. */
void web_calls_handle_one(struct web *web);
void web_calls_finish(struct web *web);

/* connection.c. The first takes over `fd`. */
void web_connection_open(struct web *web, enum web_entrance entrance, int fd, const struct endpoint *peer);
void web_connections_close_overdue(struct web *web, millis now);
/* Has those that wait for an issuer's keys try again. */
void web_connections_resume(struct web *web);

/* guard.c. Judges a request by its head alone, before any of its body is kept. */
MUST_USE struct http_error web_screen(struct web *web, const struct request_parts *head,
                                      struct web_request *request);
/* Whether it is a call that bears a console's code or a run's login in place of a token. */
bool web_needs_no_token(const struct web_request *request);
/*
 * For the control thread: the token or session that the request bears, if it works at this moment. An
 * issuer's token is written to `room`.
 */
struct token *web_bearer(const struct web *web, const struct web_request *request, struct token *room);
/* The same for any thread, which gets a copy of its kind and rights. */
MUST_USE bool web_copy_bearer(struct web *web, const struct web_request *request, struct token *copy);

/* answer.c. Whether it is a call that needs a reading of the policy, from someone who may make it. */
bool web_reloads(const struct web *web, const struct web_request *request);
/* The first is for the API. The rest write a whole response, and the second takes over the
 * reply. */
MUST_USE struct admin_reply web_handle(struct web *web, const struct web_request *request,
                                       struct policy_reading *reading, struct slice body);
void web_write_reply(const struct web_request *request, struct admin_reply reply, bool keep_alive,
                     struct buffer *out);
void web_write_page(struct web *web, const struct web_request *request, bool keep_alive, struct buffer *out);
void web_send_error(const struct web_request *request, struct http_error http_error, struct buffer *out);

/* pages.c. The paths outside /v1 that are for programs. */
struct web_page {
    const char *path, *type;
    bool needs_token;
    /* Gives the status. `token` is live if one is needed. */
    int (*write)(struct web *web, const struct token *token, struct buffer *body);
};

/* NULL if the path is none of them. */
const struct web_page *web_page_find(const char *path);

/* files.c */
struct web_file {
    const char *name;
    struct slice content;
};

/* NULL if the console has no file at that path. */
const struct web_file *web_file_find(const char *path);
const char *web_file_type(const struct web_file *file);

/* tls.c */
MUST_USE SSL_CTX *web_tls_new(const struct admin_settings *settings, struct error *error);
bool web_tls_covers(SSL_CTX *tls, const struct host *host);
/* Sets `host` to the certificate's first name that is no wildcard, if it has one. */
void web_tls_first_name(SSL_CTX *tls, struct host *host);
