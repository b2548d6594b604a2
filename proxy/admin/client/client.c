/* Takes a command's call to whoever can handle it: a remote server, the local one, or this process. */
#include "round_trip.h"

#include "keygate/admin/views.h"
#include "keygate/os/clock.h"

#include <poll.h>
#include <unistd.h>

enum { RETRY_MS = 10 };
#define LOCK_PATIENCE (60 * SECOND)

/*
 * Takes over `fd`, which is connected to the admin socket. After a failure, `had_no_effect` says that the
 * call only reads, or that the connection was reset, as a Unix socket is if the server closes it with bytes
 * unread.
 */
static bool ask_socket(int fd, const struct admin_call *call, struct admin_reply *reply, bool *had_no_effect,
                       struct error *error)
{
    struct admin_connection connection;
    struct buffer text = { .sensitive = true, .cap = ADMIN_MESSAGE_MAX };
    int status = 0;
    bool ok = admin_connection_adopt(&connection, fd, error) &&
              admin_round_trip(&connection, call, &status, &text, error);
    *had_no_effect = strcmp(call->method, "GET") == 0 ||
                     (connection.stream && stream_input_state(connection.stream) == INPUT_BROKEN);
    admin_connection_close(&connection);
    if (ok) {
        *reply = (struct admin_reply){ .status = status,
                                       .body = view_parse(buffer_slice(&text), JSON_ALLOW_NUL, NULL) };
        ok = reply->body || FAIL(error, NO_LOCAL_ANSWER);
    }
    buffer_free(&text);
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

/*
 * The lock's holder is a server, which answers once it has started, or another command, which soon ends. A
 * call that meets the server's exit goes on as if there had been none, unless it may have taken effect.
 */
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
        bool had_no_effect = true;
        if (fd >= 0 && ask_socket(fd, call, reply, &had_no_effect, error))
            return true;
        if (fd >= 0 && (!had_no_effect || home_has_server(home)))
            return false;
        enum lock_result lock = home_lock(home, &fd, error);
        if (lock == LOCK_FAILED)
            return false;
        if (lock == LOCK_TAKEN) {
            bool ok = handle_here(home, call, reply, error);
            close(fd);
            return ok;
        }
    }
    return FAIL(error, "a keygate process holds the lock in %s, but does not answer on " HOME_SOCKET,
                home->folder.text);
}
