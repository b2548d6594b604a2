/* Making way for a new server, and serving beside it until the last connection has ended. */
#include "internal.h"
#include "protocol.h"

#include "keygate/control/changes.h"
#include "keygate/os/listeners.h"
#include "keygate/os/notice.h"
#include "keygate/os/supervisor.h"

#include <unistd.h>

#define CENSUS_EVERY (SECOND / 2)
#define RUNS_PATIENCE (2 * SECOND)
#define IS_STOPPING "the server is stopping"

static void end_now(struct server *server, const char *why)
{
    notice("process %d ends, and cuts its streams: %s", getpid(), why);
    event_base_loopbreak(server->base);
}

static void follow_reload(void *context, struct policy_reading *reading)
{
    struct server *server = context;
    struct change change = { .actor = "restart" };
    bool ok = change_reload(&server->control, &change, reading, true);
    server->handover.is_reloading = false;
    if (!ok && server->control.state.is_retired) {
        end_now(server, "it cannot load the policy that is now in force");
        return;
    }
    if (ok)
        web_refresh(server->web, &change.warning);
    else
        notice("%s", change.error.text);
    roster_shared()->streams_cut += change.streams_cut;
    if (roster_self()->reloads < server->handover.reloads)
        roster_self()->reloads = server->handover.reloads;
}

static bool has_finished(struct server *server)
{
    struct handover_state *handover = &server->handover;
    if (clock_steady() < handover->next_census)
        return false;
    handover->next_census = clock_steady() + CENSUS_EVERY;
    return admin_server_is_deserted(server->admin) && server->control.fleet.confirmations.count == 0 &&
           workers_census(server->control.workers).connections == 0;
}

static void attend_to_retirement(struct server *server)
{
    if (roster_self()->must_end || !roster_has_successor())
        end_now(server, "a revocation could no longer reach it");
    else if (clock_steady() >= server->handover.deadline)
        end_now(server, "restart_timeout has passed");
    else if (has_finished(server))
        event_base_loopbreak(server->base);
    else if (roster_self()->must_stop)
        server_drain(server);
}

/* A run with no jail uses the proxy's port, and its sandbox is dead here until the run has vouched for it. */
static void open_if_due(struct server *server)
{
    if (roster_shared()->runs_to_rejoin > 0 && clock_steady() < server->handover.opens_by)
        return;
    server->handover.opens_by = 0;
    workers_open(server->control.workers);
}

static void on_tick(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct server *server = context;
    struct control *control = &server->control;
    struct handover_state *handover = &server->handover;
    if (handover->opens_by != 0)
        open_if_due(server);
    overlap_attend(control);
    if (!handover->is_reloading && roster_self()->reloads < roster_shared()->reloads) {
        handover->is_reloading = true;
        handover->reloads = roster_shared()->reloads;
        policy_reading_start(server->jobs, &control->home, follow_reload, server);
    }
    if (control->state.is_retired)
        attend_to_retirement(server);
    else if (!handover->launch)
        overlap_end_if_alone(control);
    if (!control->fleet.overlap.is_on && handover->opens_by == 0)
        event_del(handover->tick);
}

static bool start_ticking(struct server *server)
{
    return event_add(server->handover.tick, &(struct timeval){ .tv_usec = OVERLAP_TICK_MS * 1000L }) == 0;
}

static void hang_up(struct event **channel)
{
    if (!*channel)
        return;
    int fd = event_get_fd(*channel);
    event_free(*channel);
    close(fd);
    *channel = NULL;
}

/* The new one has read the policy's files afresh, so any edits must hold here too. */
static void retire(struct server *server)
{
    struct control *control = &server->control;
    server->handover.deadline = clock_steady() + control->state.policy->settings.restart_timeout;
    control_retire(control);
    admin_server_retire(server->admin);
    if (policy_is_edited(control->state.policy))
        roster_shared()->reloads++;
}

static void on_launcher(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct server *server = context;
    struct message message = message_receive(fd, 0);
    uint64_t successor = 0;
    bool makes_way = (message.kind == MESSAGE_READY || message.kind == MESSAGE_WAITING) &&
                     slice_to_number(slice_of(message.text.text), INT_MAX, &successor);
    if (makes_way && server->control.state.draining) {
        IGNORE_RESULT(message_send(fd, MESSAGE_ERROR, IS_STOPPING, -1));
    } else if (makes_way && message.kind == MESSAGE_READY && !roster_has_successor()) {
        IGNORE_RESULT(message_send(fd, MESSAGE_ERROR, "the new program ended before it could take over", -1));
    } else if (makes_way) {
        server->handover.has_successor = true;
        supervisor_follow((pid_t)successor);
        control_log_restart(&server->control, message.text.text);
        notice("process %s takes over from process %d", message.text.text, getpid());
        if (message.kind == MESSAGE_READY) {
            retire(server);
        } else {
            admin_server_defer_runs(server->admin);
            server_drain(server);
        }
        IGNORE_RESULT(message_send(fd, MESSAGE_DONE, "", -1));
    }
    hang_up(&server->handover.launch);
}

static bool offer(struct server *server, int launcher, struct error *error)
{
    struct control *control = &server->control;
    if (control->state.draining || server->handover.has_successor)
        return FAIL(error, IS_STOPPING);
    if (!start_ticking(server))
        return FAIL(error, "out of memory");
    if (!overlap_begin(control, error))
        return false;
    const struct listener_entry *listener;
    for (size_t i = 0; (listener = listeners_at(i)); i++) {
        if (!message_send(launcher, MESSAGE_LISTENER, listener->name, listener->fd))
            return FAIL_ERRNO(error, "cannot pass on a listener");
    }
    struct terms terms = terms_of_overlap(control->started_with.store.url, control->log_path.text);
    return message_send(launcher, MESSAGE_TERMS, terms.text, -1) || FAIL_ERRNO(error, "cannot answer");
}

static void on_order(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct server *server = context;
    struct handover_state *handover = &server->handover;
    struct message order = message_receive(fd, 0);
    struct error error = { "out of memory" };
    if (order.kind == MESSAGE_NONE)
        event_del(handover->orders); /* the starter has been killed */
    if (order.passed < 0)
        return;
    hang_up(&handover->launch);
    handover->launch = event_new(server->base, order.passed, EV_READ, on_launcher, server);
    if (handover->launch && event_add(handover->launch, NULL) == 0 && offer(server, order.passed, &error))
        return;
    IGNORE_RESULT(message_send(order.passed, MESSAGE_ERROR, error.text, -1));
    if (!handover->launch)
        close(order.passed);
    hang_up(&handover->launch);
}

bool handover_start(struct server *server)
{
    struct handover_state *handover = &server->handover;
    handover->orders = event_new(server->base, server->starter, EV_READ | EV_PERSIST, on_order, server);
    handover->tick = event_new(server->base, -1, EV_PERSIST, on_tick, server);
    return handover->orders && handover->tick && event_add(handover->orders, NULL) == 0 &&
           (!server->control.fleet.overlap.is_on || start_ticking(server));
}

void handover_open(struct server *server)
{
    if (roster_shared()->runs_to_rejoin > 0 && start_ticking(server))
        server->handover.opens_by = clock_steady() + RUNS_PATIENCE;
    open_if_due(server);
}

void handover_stop(struct server *server)
{
    struct handover_state *handover = &server->handover;
    if (handover->launch)
        IGNORE_RESULT(message_send(event_get_fd(handover->launch), MESSAGE_ERROR, IS_STOPPING, -1));
    hang_up(&handover->launch);
    if (handover->orders)
        event_free(handover->orders);
    if (handover->tick)
        event_free(handover->tick);
}
