/* A command's way to the admin API. */
#include "keygate/admin/api.h"
#include "keygate/admin/remote.h"
#include "keygate/admin/views.h"

#include "keygate/http/h1.h"
#include "keygate/os/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MESSAGE_MAX = 1024 * 1024 * 1024, RETRY_MS = 10, REPLY_SECONDS = 60 };
#define LOCK_PATIENCE (60 * SECOND)

static bool parse_reply(struct slice text, struct admin_reply *reply)
{
    struct h1_response parsed;
    size_t len;
    if (h1_scan_head(&(struct h1_scanner){ 0 }, text, &len).code || len == 0 ||
        h1_parse_response(slice_head(text, len), false, &parsed).code)
        return false;
    *reply = (struct admin_reply){ .status = parsed.response.status,
                                   .body = view_parse(slice_from(text, len), JSON_ALLOW_NUL, NULL) };
    return reply->body != NULL;
}

static bool ask_server(int fd, const struct admin_call *call, struct admin_reply *reply, struct error *error)
{
    struct buffer body = { .sensitive = true, .cap = MESSAGE_MAX }, message = body, answer = body;
    if (call->input)
        view_dump(call->input, JSON_COMPACT, &body);
    buffer_printf(&message, "%s %s HTTP/1.0\r\nContent-Length: %zu\r\n\r\n", call->method, call->path,
                  body.len);
    buffer_add(&message, buffer_slice(&body));

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = REPLY_SECONDS },
               sizeof(struct timeval));
    bool ok =
        ((!body.failed && !message.failed) || FAIL(error, "out of memory")) &&
        ((file_write_all(fd, buffer_slice(&message)) &&
          file_read_from(fd, "the admin socket", &answer, error) &&
          parse_reply(buffer_slice(&answer), reply)) ||
         FAIL(error, "the server gave no answer, so the command may not have taken effect; run it again"));
    buffer_free(&body);
    buffer_free(&message);
    buffer_free(&answer);
    return ok;
}

static bool handle_here(const struct home *home, const struct admin_call *call, struct admin_reply *reply,
                        struct error *error)
{
    struct control control;
    bool ok = control_open(&control, home, false, error);
    struct admin_wait wait = { 0 };
    if (ok)
        wait.reply = admin_handle(&control, call, view_actor(geteuid()).text);
    if (wait.reply.is_unconfirmed) {
        admin_confirm(&control, &wait);
        fleet_await_all(&control);
    }
    *reply = wait.reply;
    control_close(&control);
    return ok && (reply->body || FAIL(error, "out of memory"));
}

/* The lock's holder is a server, which answers once it has started, or another command, which soon ends. */
bool admin_send(const struct home *home, const struct admin_call *call, struct admin_reply *reply,
                struct error *error)
{
    if (home->remote)
        return remote_send(home->remote, call, reply, error);
    if (!home_check(home, error))
        return false;
    for (millis deadline = clock_steady() + LOCK_PATIENCE; clock_steady() < deadline;
         poll(NULL, 0, RETRY_MS)) {
        int fd = home_socket_connect(home, SOCKET_FOR_ADMIN);
        enum lock_result lock = fd < 0 ? home_lock(home, &fd, error) : LOCK_BUSY;
        if (lock == LOCK_FAILED)
            return false;
        if (fd < 0)
            continue;
        bool ok =
            lock == LOCK_TAKEN ? handle_here(home, call, reply, error) : ask_server(fd, call, reply, error);
        close(fd);
        return ok;
    }
    return FAIL(error, "a keygate process holds the lock in %s, but does not answer on " HOME_SOCKET,
                home->folder.text);
}
