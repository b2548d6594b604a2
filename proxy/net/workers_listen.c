/* Accepting connections on the first worker, and dealing them out. */
#include "workers_internal.h"

#include "keygate/base/invariant.h"
#include "keygate/net/socket.h"
#include "keygate/net/workers.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* On the first worker's loop. */
struct listener {
    struct link link;
    struct workers *workers;
    struct event *event;
    void *tag;
};

void workers_watch_listeners(struct workers *workers, bool watch)
{
    workers->is_deaf = !watch;
    LIST_EACH(link, &workers->listeners) {
        const struct listener *listener = CONTAINER_OF(link, struct listener, link);
        if (watch && (listener->tag || workers->is_open))
            workers->is_deaf |= event_add(listener->event, NULL) != 0; /* the next tick tries again */
        else
            event_del(listener->event);
    }
}

static void on_listener(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    const struct listener *listener = context;
    struct workers *workers = listener->workers;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct handover handover = { .passed.tag = listener->tag };
        handover.fd = socket_accept(fd, &handover.passed.peer);
        if (handover.fd < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
                workers_watch_listeners(workers, false); /* until the next tick, or the loop would spin */
            return;
        }
        if (workers->is_refusing) {
            socket_reset(handover.fd);
            continue;
        }
        struct worker *worker = &workers->each[workers->next_worker++ % workers->count];
        if (worker == workers->each || !worker_hand(worker, &handover))
            workers->callbacks->accept(workers->each[0].own, handover.fd, &handover.passed.peer,
                                       listener->tag);
    }
}

bool workers_pass(struct workers *workers, const struct passed_stream *passed)
{
    return worker_hand(&workers->each[workers->next_worker++ % workers->count],
                       &(struct handover){ -1, *passed });
}

bool workers_add_listener(struct workers *workers, int fd, void *tag)
{
    INVARIANT(workers_are_suspended());
    struct listener *listener = malloc(sizeof *listener);
    struct event *event =
        listener ? event_new(workers->each[0].loop.base, fd, EV_READ | EV_PERSIST, on_listener, listener)
                 : NULL;
    if (!event) {
        free(listener);
        close(fd);
        return false;
    }
    *listener = (struct listener){ .workers = workers, .event = event, .tag = tag };
    list_append(&workers->listeners, &listener->link);
    return !tag || event_add(event, NULL) == 0;
}

void workers_open(struct workers *workers)
{
    workers_suspend(workers);
    workers->is_open = true;
    workers_watch_listeners(workers, true);
    workers_resume(workers);
}

static void remove_listener(struct listener *listener)
{
    int fd = event_get_fd(listener->event);
    list_remove(&listener->link);
    event_free(listener->event);
    close(fd);
    free(listener);
}

void workers_remove_listeners(struct workers *workers, const void *tag)
{
    INVARIANT(workers_are_suspended());
    LIST_EACH(link, &workers->listeners) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        if (listener->tag == tag)
            remove_listener(listener);
    }
}

void workers_refuse_connections(struct workers *workers)
{
    workers_remove_listeners(workers, NULL);
    workers->is_refusing = true;
}

void workers_stop_listening(struct workers *workers)
{
    INVARIANT(workers_are_suspended());
    if (!workers)
        return;
    LIST_EACH(link, &workers->listeners)
        remove_listener(CONTAINER_OF(link, struct listener, link));
}
