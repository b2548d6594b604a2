/* The admin server's own thread: its loop, its listening sockets, and the bells between it and the control
 * thread. */
#include "internal.h"

#include "keygate/net/socket.h"
#include "keygate/os/clock.h"
#include "keygate/os/spawn.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SWEEP_MS = 500 };

void web_ring(const struct web_bell *bell)
{
    eventfd_write(bell->fd, 1);
}

static void on_bell(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    const struct web_bell *bell = context;
    eventfd_read(fd, &(eventfd_t){ 0 });
    bell->ring(bell->web);
}

static bool bell_init(struct web_bell *bell, struct web *web, struct event_base *base,
                      void (*ring)(struct web *web))
{
    int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (fd < 0)
        return false;
    *bell = (struct web_bell){ .fd = fd, .ring = ring, .web = web };
    event_assign(&bell->event, base, fd, EV_READ | EV_PERSIST, on_bell, bell);
    return event_add(&bell->event, NULL) == 0;
}

static void bell_destroy(struct web_bell *bell)
{
    if (!bell->web)
        return;
    event_del(&bell->event);
    close(bell->fd);
}

static void stop_accepting(struct web *web, enum web_entrance entrance)
{
    if (web->is_accepting[entrance])
        event_del(&web->acceptable[entrance]);
    web->is_accepting[entrance] = false;
}

/* Only the socket may use the descriptors that are kept in reserve, so that a revocation always gets in. */
static void on_acceptable(evutil_socket_t listener, short events, void *context)
{
    (void)events;
    struct web *web = context;
    struct endpoint peer = { 0 };
    enum web_entrance entrance = web->listeners[WEB_PORT] == listener ? WEB_PORT : WEB_SOCKET;
    int fd = entrance == WEB_PORT ? socket_accept(listener, &peer)
                                  : accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        web_connection_open(web, entrance, fd, &peer);
    else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
        stop_accepting(web, entrance); /* until the next sweep, or the loop would spin */
}

static void start_accepting(struct web *web)
{
    for (enum web_entrance each = 0; each < WEB_ENTRANCES; each++) {
        int fd = web->listeners[each];
        if (fd >= 0 && web->idle_allowance > 0) {
            stop_accepting(web, each);
            close(atomic_exchange(&web->listeners[each], -1));
            continue;
        }
        if (fd < 0 || web->is_accepting[each])
            continue;
        event_assign(&web->acceptable[each], web->loop.base, fd, EV_READ | EV_PERSIST, on_acceptable, web);
        web->is_accepting[each] = event_add(&web->acceptable[each], NULL) == 0;
    }
}

void web_accept_on(struct web *web, enum web_entrance entrance, int fd)
{
    web->listeners[entrance] = fd;
    web_ring(&web->own_bell);
}

void web_retire(struct web *web)
{
    web->idle_allowance = 1 + web->control->state.policy->settings.shutdown_timeout;
    web_ring(&web->own_bell);
}

bool web_is_deserted(const struct web *web)
{
    return web->is_deserted;
}

static void on_own_bell(struct web *web)
{
    start_accepting(web);
    web_calls_collect(web);
    if (atomic_exchange(&web->has_new_keys, false))
        web_connections_resume(web);
}

static void on_sweep(struct timer *timer)
{
    struct web *web = CONTAINER_OF(timer, struct web, sweep);
    timer_set(timer, SWEEP_MS);
    web_connections_close_overdue(web, clock_steady());
    bool is_retired = web->idle_allowance > 0;
    start_accepting(web);
    web_calls_end_uninformed(web);
    web->is_deserted =
        is_retired && web->strangers.count + web->members.count + web->locals.count + web->calls.count == 0;
}

static void on_patience(struct timer *timer)
{
    web_calls_apply_stopgaps(CONTAINER_OF(timer, struct web, patience));
}

bool web_prepare_thread(struct web *web, struct event_base *base, struct error *error)
{
    return (loop_init(&web->loop) && timer_init(&web->sweep, &web->loop, on_sweep) &&
            timer_init(&web->patience, &web->loop, on_patience) &&
            bell_init(&web->own_bell, web, web->loop.base, on_own_bell) &&
            bell_init(&web->control_bell, web, base, web_calls_handle_one)) ||
           FAIL_ERRNO(error, "cannot set up the admin server");
}

static void *serve(void *context)
{
    struct web *web = context;
    timer_set(&web->sweep, SWEEP_MS);
    while (!web->is_stopping)
        loop_turn(&web->loop);
    /* The answer to a revocation that has ended the last request still leaves. */
    web_calls_collect(web);
    tasks_wake(&web->loop, &web->loop.tasks[STAGE_NEXT_TURN]);
    loop_settle(&web->loop);
    web_connections_close_overdue(web, NEVER);
    loop_settle(&web->loop);
    return NULL;
}

bool web_start_thread(struct web *web, struct error *error)
{
    admin_remember_own_user();
    web->has_thread = thread_start(&web->thread, serve, web);
    return web->has_thread || FAIL_ERRNO(error, "cannot start the admin server");
}

void web_stop_thread(struct web *web)
{
    web->is_stopping = true;
    if (web->has_thread) {
        web_ring(&web->own_bell);
        pthread_join(web->thread, NULL);
    }
    web_calls_finish(web);
    for (enum web_entrance each = 0; each < WEB_ENTRANCES; each++) {
        stop_accepting(web, each);
        if (web->listeners[each] >= 0)
            close(web->listeners[each]);
    }
    bell_destroy(&web->control_bell);
    bell_destroy(&web->own_bell);
    timer_destroy(&web->sweep);
    timer_destroy(&web->patience);
    loop_destroy(&web->loop);
}
