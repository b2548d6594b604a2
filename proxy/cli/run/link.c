#include "link.h"
#include "cli/print.h"
#include "cli/server_start.h"
#include "tallies.h"

#include "keygate/admin/views.h"
#include "keygate/net/socket.h"
#include "keygate/os/channel.h"
#include "keygate/os/notice.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { REPLY_SECONDS = 60 };

static void hang_up(struct run_link *link)
{
    if (link->channel >= 0)
        close(link->channel);
    link->channel = -1;
}

static bool use_channel(struct run_link *link, int channel)
{
    link->channel = channel;
    if (link->channel >= 0)
        setsockopt(link->channel, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = REPLY_SECONDS },
                   sizeof(struct timeval));
    return link->channel >= 0;
}

/* The command may own the screen, so a terminal gets only its bell. */
static void ring(void)
{
    int terminal = open("/dev/tty", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bool has_rung = terminal >= 0 && write(terminal, "\a", 1) == 1;
    if (terminal >= 0)
        close(terminal);
    if (!has_rung || !isatty(STDERR_FILENO))
        notice("a request waits for a person; see `keygate pending`");
}

/* NULL at the channel's end. */
static json_t *receive_on(int channel)
{
    struct buffer text = { .sensitive = true };
    int unused;
    json_t *message =
        channel_receive(channel, &text, &unused) ? view_parse(buffer_slice(&text), 0, NULL) : NULL;
    buffer_free(&text);
    if (json_object_get(message, "waiting"))
        ring();
    return message;
}

static json_t *receive(struct run_link *link)
{
    json_t *message = receive_on(link->channel);
    link->is_retired |= flag_at(message, "retired");
    return message;
}

static void keep_tally(struct run_link *link, json_t *tally)
{
    link->has_rejoined |= !json_object_get(tally, "allowed");
    if (!json_object_get(tally, "allowed"))
        return;
    tallies_add(tally, link->old_tally);
    json_decref(link->old_tally);
    link->old_tally = json_incref(tally);
}

/* An old server sends its tally unasked as it ends. Unless `is_ending`, those that still run are left alone.
 */
static void collect_old_tallies(struct run_link *link, bool is_ending)
{
    for (size_t i = link->old_count; i-- > 0;) {
        int channel = link->old_channels[i];
        if (!is_ending && poll(&(struct pollfd){ channel, 0, 0 }, 1, 0) <= 0)
            continue;
        IGNORE_RESULT(channel_send(channel, SLICE("{\"path\":\"/v1/run/end\"}"), -1));
        /* If it ended without reading that, the error would come before its tally. */
        getsockopt(channel, SOL_SOCKET, SO_ERROR, &(int){ 0 }, &(socklen_t){ sizeof(int) });
        json_t *message;
        while ((message = receive_on(channel)) && !json_object_get(message, "body"))
            json_decref(message);
        keep_tally(link, json_object_get(message, "body"));
        json_decref(message);
        close(channel);
        link->old_channels[i] = link->old_channels[--link->old_count];
    }
}

static void set_channel_aside(struct run_link *link)
{
    collect_old_tallies(link, false);
    if (link->old_count < COUNT_OF(link->old_channels)) {
        link->old_channels[link->old_count++] = link->channel;
        link->channel = -1;
        link->is_moving = true;
    }
}

/* Takes over `input`. The body is NULL, and the status 0, if there was no answer. */
static struct admin_reply call(struct run_link *link, const char *path, json_t *input, int passed)
{
    json_t *message = json_pack("{ss so*}", "path", path, "input", input);
    struct buffer question = { 0 };
    view_dump(message, JSON_COMPACT, &question);
    json_decref(message);
    message = !question.failed && channel_send(link->channel, buffer_slice(&question), passed) ? receive(link)
                                                                                               : NULL;
    while (json_object_get(message, "waiting") || flag_at(message, "retired")) {
        json_decref(message);
        message = receive(link);
    }
    struct admin_reply reply = { .status = (int)number_at(message, "status"),
                                 .body = json_incref(json_object_get(message, "body")) };
    json_decref(message);
    buffer_free(&question);
    return reply;
}

static void watch(struct run_link *link)
{
    json_decref(call(link, "/v1/run/watch", NULL, -1).body);
}

/* Joins the next server if a restart has replaced this one meanwhile. */
static void catch_up(struct run_link *link)
{
    run_link_tend(link, poll(&(struct pollfd){ link->channel, POLLIN, 0 }, 1, 0) > 0);
}

static bool succeeded(struct admin_reply reply, struct error *error)
{
    return reply.status == 200 ||
           FAIL(error, "%s", reply.body ? text_at(reply.body, "error") : "the server gave no answer");
}

enum status run_link_open(struct run_link *link, const struct home *home)
{
    *link = (struct run_link){ .home = home, .channel = -1, .listener = -1 };
    if (home->remote)
        return STATUS_DONE;
    int channel = -1;
    enum status status = server_connect(home, &channel);
    return use_channel(link, channel) ? STATUS_DONE : status;
}

static enum status report(struct admin_reply reply)
{
    struct error error;
    if (succeeded(reply, &error))
        return STATUS_DONE;
    IGNORE_RESULT(failure(&error));
    return reply.status == 400 ? STATUS_USAGE : STATUS_FAILED;
}

enum status run_link_folders(struct run_link *link, json_t **folders)
{
    struct admin_reply reply = call(link, "/v1/run/folders", NULL, -1);
    enum status status = report(reply);
    *folders = json_incref(json_object_get(reply.body, "folders"));
    json_decref(reply.body);
    return status;
}

enum status run_link_begin(struct run_link *link, json_t *input)
{
    if (link->home->remote)
        return remote_run_begin(link->home, input, &link->remote, &link->sandbox);
    link->background = json_incref(json_object_get(input, "background"));
    link->budget = json_incref(json_object_get(input, "budget"));
    struct admin_reply reply = call(link, "/v1/run/begin", input, -1);
    link->sandbox = reply.body;
    if (reply.status == 200) {
        watch(link);
        catch_up(link);
    }
    return report(reply);
}

/* Takes over `input`. */
static bool tell(struct run_link *link, const char *path, json_t *input, int passed, struct error *error)
{
    struct admin_reply reply = call(link, path, input, passed);
    bool ok = succeeded(reply, error);
    json_decref(reply.body);
    return ok;
}

static bool hand_over_listener(struct run_link *link, struct error *error)
{
    return tell(link, "/v1/run/listen", json_incref(link->ports), link->listener, error);
}

bool run_link_listen(struct run_link *link, int listener, json_t *ports, struct error *error)
{
    if (!link->remote)
        catch_up(link);
    link->listener = listener;
    link->ports = ports;
    return link->remote || hand_over_listener(link, error);
}

bool run_link_start(struct run_link *link, const struct run_ports *ports, struct error *error)
{
    return !link->remote || remote_run_start(link->remote, link->listener, ports, error);
}

int run_link_descriptor(const struct run_link *link)
{
    return link->channel >= 0 || link->remote ? link->channel : link->listener;
}

/* A server that was stopped on purpose is not started again: until someone does, connections fail at once. */
void run_link_tend(struct run_link *link, bool is_readable)
{
    if (link->remote) {
        if (remote_run_has_news(link->remote))
            ring();
        return;
    }
    json_t *news = link->channel >= 0 && is_readable ? receive(link) : NULL;
    bool is_open = link->channel >= 0 && (!is_readable || news);
    json_decref(news);
    if (is_open && !link->is_retired)
        return;
    if (link->is_retired)
        set_channel_aside(link);
    link->is_retired = false;
    hang_up(link);
    struct error error;
    if (use_channel(link, home_socket_connect(link->home, SOCKET_FOR_RUNS)) &&
        tell(link, "/v1/run/rejoin",
             json_pack("{sO* sO* ss ss ss sO* so}", "background", link->background, "budget", link->budget,
                       "name", text_at(link->sandbox, "name"), "profile", text_at(link->sandbox, "profile"),
                       "ceiling", text_at(link->sandbox, "ceiling"), "set",
                       json_object_get(link->sandbox, "set"), "id",
                       json_sprintf("%lld", number_at(link->sandbox, "id"))),
             -1, &error) &&
        (link->listener < 0 || hand_over_listener(link, &error))) {
        link->has_rejoined |= !link->is_moving;
        link->is_moving = false;
        watch(link);
        return;
    }
    hang_up(link);
    link->is_moving = link->is_retired = false;
    struct endpoint peer;
    int waiting = link->listener >= 0 ? socket_accept(link->listener, &peer) : -1;
    if (waiting >= 0)
        socket_reset(waiting);
}

json_t *run_link_end(struct run_link *link)
{
    if (link->remote)
        return remote_run_finish(link->remote);
    catch_up(link);
    json_t *tally = link->channel >= 0 ? call(link, "/v1/run/end", NULL, -1).body : NULL;
    hang_up(link);
    while (link->is_retired) { /* it was replaced just now, and has left the ending to the next */
        keep_tally(link, tally);
        json_decref(tally);
        link->is_retired = false;
        link->is_moving = true;
        run_link_tend(link, false);
        tally = link->channel >= 0 ? call(link, "/v1/run/end", NULL, -1).body : NULL;
        hang_up(link);
    }
    collect_old_tallies(link, true);
    if (json_object_get(tally, "allowed"))
        tallies_add(tally, link->old_tally);
    return tally;
}

void run_link_free(struct run_link *link)
{
    remote_run_free(link->remote);
    hang_up(link);
    if (link->listener >= 0)
        close(link->listener);
    while (link->old_count > 0)
        close(link->old_channels[--link->old_count]);
    json_decref(link->old_tally);
    json_decref(link->sandbox);
    json_decref(link->background);
    json_decref(link->budget);
    json_decref(link->ports);
}
