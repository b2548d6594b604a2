#include "internal.h"
#include "protocol.h"
#include "starter.h"
#include "takeover.h"

#include "keygate/base/wipe.h"
#include "keygate/control/changes.h"
#include "keygate/gateway/gateway.h"
#include "keygate/os/clock.h"
#include "keygate/os/memory_lock.h"
#include "keygate/os/notice.h"
#include "keygate/os/runner.h"
#include "keygate/os/supervisor.h"
#include "keygate/server/confine.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

enum { DRAIN_POLL_US = 50 * 1000 };
#define LOCK_PATIENCE (30 * SECOND)

static void on_tick(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    control_tick(&((struct server *)context)->control);
    wipe_unused_stack();
}

static void on_bell(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    control_attend(&((struct server *)context)->control);
}

static void on_news(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    fleet_attend(&((struct server *)context)->control);
}

static void reload(void *context, struct policy_reading *reading)
{
    struct server *server = context;
    struct control *control = &server->control;
    struct change change = { .actor = "signal:SIGHUP" };
    bool ok = change_reload(control, &change, reading, false);
    if (ok) {
        web_refresh(server->web, &change.warning);
        overlap_announce_reload(control);
    }
    if (!control->state.draining) /* a server that is stopping must not say that it is ready */
        supervisor_ready();
    server->print_diagnostics(&control->diagnostics);
    if (change.warning.text[0])
        notice("warning: %s", change.warning.text);
    if (ok)
        notice("reloaded the policy; streams cut: %zu", change.streams_cut);
    else
        notice("%s", change.error.text);
}

static void on_hang_up(evutil_socket_t signal, short events, void *context)
{
    (void)signal;
    (void)events;
    struct server *server = context;
    if (!server->control.state.draining)
        supervisor_reloading();
    policy_reading_start(server->jobs, &server->control.home, reload, server);
}

/* Says whether any is left. A retired process leaves that to the one in charge. */
static bool stop_older_processes(const struct server *server)
{
    bool is_any_left = false;
    ROSTER_EACH(other) {
        if (other->stage != PROCESS_RETIRED || server->control.state.is_retired)
            continue;
        other->must_stop = true;
        is_any_left = true;
    }
    return is_any_left;
}

static void on_drain_poll(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct server *server = context;
    bool is_idle = !stop_older_processes(server) &&
                   workers_census(server->control.workers).connections == 0 &&
                   server->control.fleet.confirmations.count == 0;
    /* Exits after one more turn. If a revocation ended the last request, its answer is sent in that turn. */
    if (clock_steady() >= server->drain_deadline || is_idle)
        event_base_loopexit(server->base, &(struct timeval){ .tv_usec = 1000 });
}

/* The admin socket stays open while requests finish, so that a revocation still works. */
void server_drain(struct server *server)
{
    struct state *state = &server->control.state;
    millis patience = state->policy->settings.shutdown_timeout;
    if (state->draining)
        return;
    if (event_add(server->drain_poll, &(struct timeval){ .tv_usec = DRAIN_POLL_US }) != 0) {
        event_base_loopbreak(server->base);
        return;
    }
    server->drain_deadline = clock_steady() + patience;
    supervisor_stopping(patience);
    control_drain(&server->control, server->handover.has_successor);
    size_t streams = workers_census(server->control.workers).streams;
    if (streams > 0)
        notice("waiting up to %s for open requests (%zu); signal again to stop now",
               duration_format(patience).text, streams);
    on_drain_poll(-1, 0, server);
}

static void on_stop(evutil_socket_t signal, short events, void *context)
{
    (void)signal;
    (void)events;
    struct server *server = context;
    if (server->was_signalled)
        event_base_loopbreak(server->base);
    else
        server_drain(server);
    server->was_signalled = true;
}

static bool watch_signal(struct server *server, struct event **event, int signal, event_callback_fn callback)
{
    *event = evsignal_new(server->base, signal, callback, server);
    return *event && event_add(*event, NULL) == 0;
}

static bool watch_store(struct server *server)
{
    if (!server->control.fleet.is_shared)
        return true;
    server->news =
        event_new(server->base, store_watch(server->control.store), EV_READ | EV_PERSIST, on_news, server);
    return server->news &&
           event_add(server->news, &(struct timeval){ .tv_usec = FLEET_TICK_MS * 1000L }) == 0;
}

static bool prepare_loop(struct server *server, struct error *error)
{
    return ((server->loop.base = server->base = event_base_new()) &&
            (server->jobs = jobs_new(&server->loop)) &&
            (server->tick = event_new(server->base, -1, EV_PERSIST, on_tick, server)) &&
            (server->drain_poll = event_new(server->base, -1, EV_PERSIST, on_drain_poll, server)) &&
            event_add(server->tick, &(struct timeval){ .tv_sec = 1 }) == 0 &&
            (server->bell = event_new(server->base, meters_bell(server->control.state.meters),
                                      EV_READ | EV_PERSIST, on_bell, server)) &&
            event_add(server->bell, NULL) == 0 && watch_store(server) && handover_start(server) &&
            watch_signal(server, &server->hang_up, SIGHUP, on_hang_up) &&
            watch_signal(server, &server->terminate, SIGTERM, on_stop) &&
            watch_signal(server, &server->interrupt, SIGINT, on_stop)) ||
           FAIL(error, "cannot set up the event loop");
}

/* They end by themselves once this one is no longer in charge, and log what they cut. */
static void outlast_older_processes(const struct server *server)
{
    roster_self()->stage = PROCESS_PREPARING;
    for (millis deadline = clock_steady() + ROSTER_PATIENCE;
         stop_older_processes(server) && clock_steady() < deadline;)
        poll(NULL, 0, OVERLAP_TICK_MS);
    ROSTER_EACH(other) {
        if (other->stage == PROCESS_RETIRED)
            other->must_end = true;
    }
}

static void tear_down(struct server *server)
{
    bool is_in_charge = roster_self()->stage == PROCESS_IN_CHARGE;
    if (is_in_charge && !server->handover.has_successor)
        home_sockets_remove(&server->control.home);
    handover_stop(server);
    admin_server_stop(server->admin);
    web_stop(server->web);
    jobs_free(server->jobs);
    if (server->bell)
        event_free(server->bell); /* `bell` and `news` must go before their descriptors are closed */
    if (server->news)
        event_free(server->news);
    control_close(&server->control);
    runner_stop(server->control.runner);
    if (is_in_charge)
        outlast_older_processes(server);
    struct event *events[] = { server->tick, server->drain_poll, server->hang_up, server->terminate,
                               server->interrupt };
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        if (events[i])
            event_free(events[i]);
    }
    if (server->base)
        event_base_free(server->base);
}

/* A command holds the lock only for a moment. A server holds it and answers on the socket. */
static bool take_lock(const struct home *home, int *lock, struct error *error)
{
    for (millis deadline = clock_steady() + LOCK_PATIENCE; clock_steady() < deadline; poll(NULL, 0, 10)) {
        enum lock_result result = home_lock(home, lock, error);
        if (result != LOCK_BUSY)
            return result == LOCK_TAKEN;
        if (home_has_server(home))
            break;
    }
    return FAIL(error, "keygate is already running in %s", home->folder.text);
}

static void tune_process(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, a source's exit status would be lost */
    /* Buffers come and go with every request, and must not take the heap's top with them each time. */
    mallopt(M_MMAP_THRESHOLD, 1024 * 1024);
    mallopt(M_TRIM_THRESHOLD, 4 * 1024 * 1024);
}

static enum server_end serve(struct server *server, const struct home *home, struct error *error)
{
    struct control *control = &server->control;
    if (!control_open(control, home, true, error))
        return SERVER_FAILED;
    server->print_diagnostics(&control->diagnostics);
    if (!control->state.policy)
        return SERVER_BAD_POLICY;
    if (!server_confine_writing(control, error) || !prepare_loop(server, error) ||
        !(server->web = web_start(control, server->base, server->jobs, error)) ||
        !control_start(control, &gateway_callbacks, error) ||
        !(server->admin = admin_server_start(control, server->base, server->web, error)))
        return SERVER_FAILED;

    server_confine_calls(control);
    if (!takeover_finish(&server->launcher, error))
        return SERVER_FAILED;
    handover_open(server);
    if (control->state.console.port != 0)
        fprintf(stderr, "console on %s\n", console_url(&control->state).text);
    for (size_t i = 0; i < control->state.listeners.count; i++)
        fprintf(stderr, "listening on %s\n", endpoint_format(&control->state.listeners.items[i]).text);
    supervisor_ready();
    if (event_base_dispatch(server->base) == 0)
        return SERVER_STOPPED;
    error_format(error, "the event loop failed");
    return SERVER_FAILED;
}

/* At a restart, the lock and the socket are those of the old server. */
static bool enter_home(struct server *server, const struct home *home, int *lock, struct error *error)
{
    bool is_successor = server->launcher >= 0;
    *lock = is_successor ? FD_HOME_LOCK : -1;
    if (!home_check(home, error) || (!is_successor && !take_lock(home, lock, error)) ||
        !roster_join(is_successor ? FD_ROSTER : -1, error))
        return false;
    int socket = is_successor ? FD_RESTART_SOCKET : home_socket_listen(home, SOCKET_FOR_RESTARTS);
    server->starter = starter_fork(home, socket, *lock, is_successor, error);
    return server->starter >= 0;
}

enum server_end server_run(const struct home *home, diagnostics_printer *print_diagnostics,
                           struct error *error)
{
    struct server server = { .starter = -1,
                             .launcher = takeover_find_launcher(),
                             .print_diagnostics = print_diagnostics };
    enum server_end end = SERVER_FAILED;
    int lock;
    if (enter_home(&server, home, &lock, error)) {
        /* The folder that it was started in may be one that a jail writes, or that should be free to unmount.
         */
        if (chdir("/") != 0)
            notice("warning: cannot leave the working folder");
        tune_process();
        lock_keys_in_memory();
        if (takeover_prepare(server.launcher, home, print_diagnostics, &end, error)) {
            end = serve(&server, home, error);
            tear_down(&server);
        }
    }
    takeover_fail(server.launcher, end, error);
    /* The starter has a copy, for a moment longer. A server that fails to take over leaves the lock to the
     * old. */
    if (lock >= 0 && server.launcher < 0 && !server.handover.has_successor && !roster_next(NULL))
        flock(lock, LOCK_UN);
    if (lock >= 0)
        close(lock);
    return end;
}
