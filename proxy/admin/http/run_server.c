/*
 * The admin API over channels, for `keygate run`. A message is { path, input } and its answer { status, body
 * }. Unlike HTTP, a channel can carry the jail's listener, and its end tells that the command has ended,
 * however that came about.
 */
#include "run_server.h"

#include "keygate/admin/views.h"
#include "keygate/os/channel.h"

#include <event2/listener.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TICK_US = 250 * 1000 };

struct run_server {
    struct control *control;
    struct evconnlistener *listener;
    struct event *tick;
    struct list channels;
};

struct channel {
    struct link link;
    struct run_server *server;
    struct event *readable;
    struct actor actor;
    struct run_slot slot;
};

static struct admin_reply handle(struct channel *channel, const char *path, json_t *input)
{
    return admin_handle(channel->server->control,
                        &(struct admin_call){ "POST", path ? path : "", input, &channel->slot },
                        channel->actor.text);
}

static void channel_free(struct channel *channel)
{
    int fd = event_get_fd(channel->readable);
    list_remove(&channel->link);
    event_free(channel->readable);
    close(fd);
    free(channel);
}

static bool answer(struct channel *channel, int fd, struct slice text)
{
    json_t *message = view_parse(text, JSON_REJECT_DUPLICATES, NULL);
    struct admin_reply reply =
        handle(channel, slice_at(message, "path").ptr, json_object_get(message, "input"));
    json_t *envelope = json_pack("{si so}", "status", reply.status, "body", reply.body);
    struct buffer out = { .sensitive = true };
    view_dump(envelope, JSON_COMPACT, &out);
    bool ok = !out.failed && channel_send(fd, buffer_slice(&out), -1);
    buffer_free(&out);
    json_decref(envelope);
    json_decref(message);
    return ok;
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct channel *channel = context;
    struct buffer message = { 0 };
    bool ok =
        channel_receive(fd, &message, &channel->slot.passed) && answer(channel, fd, buffer_slice(&message));
    buffer_free(&message);
    if (channel->slot.passed >= 0)
        close(channel->slot.passed);
    if (ok)
        return;
    if (channel->slot.sandbox)
        json_decref(handle(channel, "/v1/run/end", NULL).body);
    channel_free(channel);
}

static void on_tick(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    LIST_EACH(link, &((struct run_server *)context)->channels) {
        struct channel *channel = CONTAINER_OF(link, struct channel, link);
        struct run_slot *slot = &channel->slot;
        if (!slot->sandbox || !slot->is_watching || slot->items_told == slot->sandbox->inbox.filed)
            continue;
        char news[48];
        snprintf(news, sizeof news, "{\"waiting\":%zu}", slot->sandbox->inbox.items.count);
        if (channel_send(event_get_fd(channel->readable), slice_of(news), -1))
            slot->items_told = slot->sandbox->inbox.filed;
    }
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address, int len,
                      void *context)
{
    (void)address;
    (void)len;
    struct run_server *server = context;
    struct channel *channel = calloc(1, sizeof *channel);
    struct event *readable =
        channel ? event_new(evconnlistener_get_base(listener), fd, EV_READ | EV_PERSIST, on_readable, channel)
                : NULL;
    if (!readable) {
        free(channel);
        close(fd);
        return;
    }
    *channel = (struct channel){ .server = server, .readable = readable, .actor = view_peer(fd) };
    list_append(&server->channels, &channel->link);
    if (event_add(readable, NULL) != 0)
        channel_free(channel);
}

struct run_server *run_server_start(struct control *control, struct event_base *base, struct error *error)
{
    int fd = home_socket_listen(&control->home, SOCKET_FOR_RUNS);
    struct run_server *server = fd >= 0 ? calloc(1, sizeof *server) : NULL;
    if (server && (server->tick = event_new(base, -1, EV_PERSIST, on_tick, server)) &&
        event_add(server->tick, &(struct timeval){ .tv_usec = TICK_US }) == 0 &&
        (server->listener = evconnlistener_new(base, on_accept, server,
                                               LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd))) {
        server->control = control;
        return server;
    }
    error_format_errno(error, "cannot listen on %s", home_file(&control->home, HOME_RUN_SOCKET).text);
    if (fd >= 0)
        close(fd);
    if (server && server->tick)
        event_free(server->tick);
    free(server);
    return NULL;
}

void run_server_stop_accepting(struct run_server *server)
{
    int runs = 0;
    evconnlistener_disable(server->listener);
    LIST_EACH(link, &server->channels)
        runs += CONTAINER_OF(link, struct channel, link)->slot.sandbox != NULL;
    roster_shared()->runs_to_rejoin = runs;
}

void run_server_retire(struct run_server *server)
{
    run_server_stop_accepting(server);
    LIST_EACH(link, &server->channels) {
        int fd = event_get_fd(CONTAINER_OF(link, struct channel, link)->readable);
        IGNORE_RESULT(channel_send(fd, SLICE("{\"retired\":true}"), -1));
    }
}

bool run_server_has_newcomer(const struct run_server *server)
{
    LIST_EACH(link, &server->channels) {
        if (!CONTAINER_OF(link, struct channel, link)->slot.is_watching)
            return true;
    }
    return false;
}

void run_server_stop(struct run_server *server)
{
    if (!server)
        return;
    evconnlistener_free(server->listener);
    event_free(server->tick);
    LIST_EACH(link, &server->channels) {
        struct channel *channel = CONTAINER_OF(link, struct channel, link);
        if (server->control->state.is_retired && channel->slot.sandbox)
            IGNORE_RESULT(
                answer(channel, event_get_fd(channel->readable), SLICE("{\"path\":\"/v1/run/end\"}")));
        sandbox_release(channel->slot.sandbox); /* its run goes on, and joins the next server */
        channel_free(channel);
    }
    free(server);
}
