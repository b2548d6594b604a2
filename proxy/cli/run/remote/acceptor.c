/* The thread that accepts a remote run's connections from the jail. */
#include "connections.h"

#include "keygate/jail/process.h"
#include "keygate/net/socket.h"
#include "keygate/os/spawn.h"

#include <errno.h>
#include <stdlib.h>

/* Beyond these, the jail's connections wait in its listener's queue. */
enum { CONNECTIONS_MAX = 1024, TICK_MS = 50 };

static void on_acceptable(evutil_socket_t listener, short events, void *context)
{
    (void)events;
    struct acceptor *acceptor = context;
    struct endpoint peer;
    int fd = socket_accept(listener, &peer);
    if (fd >= 0)
        jail_connection_open(acceptor, fd);
    if (acceptor->connections.count >= CONNECTIONS_MAX || (fd < 0 && errno != EAGAIN))
        event_del(acceptor->acceptable); /* until a tick */
}

static void on_tick(struct timer *timer)
{
    struct acceptor *acceptor = CONTAINER_OF(timer, struct acceptor, tick);
    timer_set(timer, TICK_MS);
    jail_connections_tick(acceptor);
    if (acceptor->connections.count < CONNECTIONS_MAX)
        event_add(acceptor->acceptable, NULL);
}

static void *serve(void *context)
{
    struct acceptor *acceptor = context;
    on_tick(&acceptor->tick);
    while (!acceptor->run->is_stopping)
        loop_turn(&acceptor->loop);
    jail_connections_abort(acceptor);
    loop_settle(&acceptor->loop);
    return NULL;
}

bool acceptor_start(struct remote_run *run, struct error *error)
{
    struct acceptor *acceptor = run->acceptor = calloc(1, sizeof *acceptor);
    if (!acceptor)
        return FAIL(error, "out of memory");
    acceptor->run = run;
    process_raise_descriptor_limit();
    if (loop_init(&acceptor->loop) && timer_init(&acceptor->tick, &acceptor->loop, on_tick))
        acceptor->acceptable =
            event_new(acceptor->loop.base, run->listener, EV_READ | EV_PERSIST, on_acceptable, acceptor);
    acceptor->has_thread = acceptor->acceptable && thread_start(&acceptor->thread, serve, acceptor);
    return acceptor->has_thread || FAIL_ERRNO(error, "cannot start the link to the server");
}

void acceptor_stop(struct remote_run *run)
{
    struct acceptor *acceptor = run->acceptor;
    if (!acceptor)
        return;
    if (acceptor->has_thread)
        pthread_join(acceptor->thread, NULL);
    if (acceptor->acceptable)
        event_free(acceptor->acceptable);
    timer_destroy(&acceptor->tick);
    loop_destroy(&acceptor->loop);
    SSL_SESSION_free(acceptor->session);
    free(acceptor);
    run->acceptor = NULL;
}
