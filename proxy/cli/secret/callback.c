#include "callback.h"

#include "keygate/base/encoding.h"
#include "keygate/base/view.h"
#include "keygate/control/logins.h"
#include "keygate/http/query.h"
#include "keygate/net/socket.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

bool callback_open(struct callback *callback, uint16_t port, struct error *error)
{
    struct endpoint endpoint = { ip_from_v4("\x7f\0\0\1"), port };
    *callback = (struct callback){ 0 };
    for (size_t i = 0; i <= VISITORS_MAX; i++)
        callback->sockets[i] = (struct pollfd){ i < VISITORS_MAX ? -1 : socket_listen(&endpoint), POLLIN, 0 };
    callback->port = endpoint.port;
    return callback->sockets[VISITORS_MAX].fd >= 0 ||
           FAIL_ERRNO(error, "cannot listen on 127.0.0.1:%d", port);
}

static void show_out(struct callback *callback, size_t visitor)
{
    if (callback->sockets[visitor].fd >= 0)
        close(callback->sockets[visitor].fd);
    callback->sockets[visitor].fd = -1;
    buffer_free(&callback->heads[visitor]);
}

void callback_close(struct callback *callback)
{
    for (size_t i = 0; i < VISITORS_MAX; i++)
        show_out(callback, i);
    close(callback->sockets[VISITORS_MAX].fd);
}

static json_t *read_query(struct slice head)
{
    json_t *query = json_object();
    struct query_cursor cursor = { .rest = slice_skip(&head, SLICE("GET " LOGIN_CALLBACK "?"))
                                               ? slice_next(&head, ' ')
                                               : SLICE("") };
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        struct buffer value = { .sensitive = true };
        escaping_decode(ESCAPING_FORM, parameter.value, &value);
        if (!parameter.after_semicolon)
            json_object_setn_new(query, parameter.name.ptr, parameter.name.len,
                                 view_text(buffer_slice(&value)));
        buffer_free(&value);
    }
    return query;
}

static bool answer(int fd, struct slice head, const char *state, json_t *input, struct error *error)
{
    json_t *query = read_query(head);
    struct slice refusal = slice_at(query, "error"), words = slice_at(query, "error_description");
    bool is_ours = slice_equal(slice_at(query, "state"), slice_of(state));
    bool has_code = is_ours && slice_at(query, "code").len > 0;
    const char *page = is_ours ? "keygate has the provider's answer. Close this page, and see the terminal.\n"
                               : "This is not the login that keygate waits for.\n";
    dprintf(fd,
            "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
            is_ours ? "200 OK" : "400 Bad Request", strlen(page), page);
    if (has_code)
        json_object_set(input, "code", json_object_get(query, "code"));
    else if (is_ours)
        error_format(error, "the provider gave no code%s%.*s%s%.*s", refusal.len ? ": " : "",
                     SLICE_ARG(refusal), words.len ? ": " : "", SLICE_ARG(words));
    json_decref(query);
    return has_code || !is_ours;
}

static bool hear(struct callback *callback, size_t visitor, const char *state, json_t *input,
                 struct error *error)
{
    enum { STEP = 4096 };
    struct buffer *head = &callback->heads[visitor];
    int fd = callback->sockets[visitor].fd;
    char *room = buffer_reserve(head, STEP);
    ssize_t got = room ? read(fd, room, STEP) : 0;
    if (got > 0)
        buffer_commit(head, (size_t)got);
    bool is_whole = slice_find(buffer_slice(head), SLICE("\r\n\r\n")) < head->len;
    bool ok = !is_whole || answer(fd, buffer_slice(head), state, input, error);
    if (is_whole || got == 0 || (got < 0 && errno != EAGAIN))
        show_out(callback, visitor);
    return ok;
}

bool callback_wait(struct callback *callback, const char *state, int timeout_ms, json_t *input,
                   struct error *error)
{
    if (poll(callback->sockets, VISITORS_MAX + 1, timeout_ms) <= 0)
        return true;
    for (size_t i = 0; i < VISITORS_MAX; i++) {
        if (callback->sockets[i].revents && !hear(callback, i, state, input, error))
            return false;
    }
    struct endpoint peer;
    int fd = socket_accept(callback->sockets[VISITORS_MAX].fd, &peer);
    if (fd >= 0) {
        size_t visitor = callback->visits++ % VISITORS_MAX;
        show_out(callback, visitor);
        callback->sockets[visitor].fd = fd;
        callback->heads[visitor] = (struct buffer){ .cap = HEAD_MAX, .sensitive = true };
    }
    return true;
}
