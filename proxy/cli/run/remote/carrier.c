/* The thread that accepts a remote run's connections from the jail. */
#include "carrier.h"

#include "keygate/jail/process.h"
#include "keygate/net/socket.h"
#include "keygate/os/spawn.h"

#include <errno.h>
#include <stdlib.h>

/* Beyond these, the jail's connections wait in its listener's queue. */
enum { CROSSINGS_MAX = 1024, TICK_MS = 50 };

static void on_acceptable(evutil_socket_t listener, short events, void *context)
{
    (void)events;
    struct carrier *carrier = context;
    struct endpoint peer;
    int fd = socket_accept(listener, &peer);
    if (fd >= 0)
        crossing_open(carrier, fd);
    if (carrier->crossings.count >= CROSSINGS_MAX || (fd < 0 && errno != EAGAIN))
        event_del(carrier->acceptable); /* until a tick */
}

static void on_tick(struct timer *timer)
{
    struct carrier *carrier = CONTAINER_OF(timer, struct carrier, tick);
    timer_set(timer, TICK_MS);
    crossings_tick(carrier);
    if (carrier->crossings.count < CROSSINGS_MAX)
        event_add(carrier->acceptable, NULL);
}

static void *carry(void *context)
{
    struct carrier *carrier = context;
    on_tick(&carrier->tick);
    while (!carrier->run->is_stopping)
        loop_turn(&carrier->loop);
    crossings_abort(carrier);
    loop_settle(&carrier->loop);
    return NULL;
}

bool carrier_start(struct remote_run *run, struct error *error)
{
    struct carrier *carrier = run->carrier = calloc(1, sizeof *carrier);
    if (!carrier)
        return FAIL(error, "out of memory");
    carrier->run = run;
    process_raise_descriptor_limit();
    if (loop_init(&carrier->loop) && timer_init(&carrier->tick, &carrier->loop, on_tick))
        carrier->acceptable =
            event_new(carrier->loop.base, run->listener, EV_READ | EV_PERSIST, on_acceptable, carrier);
    carrier->has_thread = carrier->acceptable && thread_start(&carrier->thread, carry, carrier);
    return carrier->has_thread || FAIL_ERRNO(error, "cannot start the link to the server");
}

void carrier_stop(struct remote_run *run)
{
    struct carrier *carrier = run->carrier;
    if (!carrier)
        return;
    if (carrier->has_thread)
        pthread_join(carrier->thread, NULL);
    if (carrier->acceptable)
        event_free(carrier->acceptable);
    timer_destroy(&carrier->tick);
    loop_destroy(&carrier->loop);
    SSL_SESSION_free(carrier->session);
    free(carrier);
    run->carrier = NULL;
}
