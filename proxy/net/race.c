#include "race.h"

#include "keygate/net/socket.h"

#include <errno.h>
#include <unistd.h>

/* RFC 8305, section 5. */
enum { ATTEMPT_DELAY_US = 250 * 1000 };

static int end_attempt(struct race *race, size_t index)
{
    int fd = event_get_fd(race->attempts[index]);
    event_free(race->attempts[index]);
    race->attempts[index] = NULL;
    race->running--;
    return fd;
}

void race_cancel(struct race *race)
{
    for (size_t i = 0; i < race->started; i++) {
        if (race->attempts[i])
            close(end_attempt(race, i));
    }
    if (race->timer)
        event_free(race->timer);
    race->timer = NULL;
    race->started = 0;
}

static void on_attempt(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct race *race = context;
    race->last = 0;
    while (!race->attempts[race->last] || event_get_fd(race->attempts[race->last]) != fd)
        race->last++;
    end_attempt(race, race->last);
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &race->last_cause, &(socklen_t){ sizeof(int) }) == 0 &&
        race->last_cause == 0) {
        race_cancel(race);
        race->done(race, fd, race->last, 0);
        return;
    }
    close(fd);
    event_active(race->timer, EV_TIMEOUT, 0);
}

static bool start_attempt(struct race *race)
{
    race->last = race->started++;
    int fd = socket_connect(&race->route.items[race->last]);
    struct event *event = fd >= 0 ? event_new(race->loop->base, fd, EV_WRITE, on_attempt, race) : NULL;
    if (event && event_add(event, NULL) == 0) {
        race->attempts[race->last] = event;
        race->running++;
        return true;
    }
    race->last_cause = errno;
    if (event)
        event_free(event);
    if (fd >= 0)
        close(fd);
    return false;
}

/* Runs at the start, after a failed attempt, and when an attempt is slow. */
static void on_timer(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct race *race = context;
    while (race->started < race->route.count && !start_attempt(race))
        continue;
    if (race->running == 0) {
        race_cancel(race);
        race->done(race, -1, race->last, race->last_cause);
    } else if (race->started < race->route.count) {
        event_add(race->timer, &(struct timeval){ .tv_usec = ATTEMPT_DELAY_US });
    }
}

bool race_start(struct race *race)
{
    race->last_cause = EHOSTUNREACH;
    race->timer = evtimer_new(race->loop->base, on_timer, race);
    return race->timer && event_add(race->timer, &(struct timeval){ 0 }) == 0;
}
