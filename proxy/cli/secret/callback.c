#include "callback.h"

#include "keygate/base/encoding.h"
#include "keygate/base/view.h"
#include "keygate/http/h1.h"
#include "keygate/http/query.h"
#include "keygate/keys/place.h"
#include "keygate/net/socket.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

bool callback_open(struct callback *callback, uint16_t port, const char *path, struct error *error)
{
    struct endpoint endpoint = { ip_from_v4("\x7f\0\0\1"), port };
    *callback = (struct callback){ .path = path };
    for (size_t i = 0; i <= VISITORS_MAX; i++)
        callback->sockets[i] = (struct pollfd){ i < VISITORS_MAX ? -1 : socket_listen(&endpoint), POLLIN, 0 };
    callback->port = endpoint.port;
    return callback->sockets[VISITORS_MAX].fd >= 0 ||
           FAIL_ERRNO(error, "cannot listen on 127.0.0.1:%d", port);
}

static void close_visitor(struct callback *callback, size_t visitor)
{
    if (callback->sockets[visitor].fd >= 0)
        close(callback->sockets[visitor].fd);
    callback->sockets[visitor].fd = -1;
    buffer_free(&callback->heads[visitor]);
}

void callback_close(struct callback *callback)
{
    for (size_t i = 0; i < VISITORS_MAX; i++)
        close_visitor(callback, i);
    close(callback->sockets[VISITORS_MAX].fd);
}

/* The parameters of a redirect to the callback's path, as an object. Any other request has none. */
static json_t *read_query(const struct request_parts *request, const char *path)
{
    json_t *query = json_object();
    struct query_cursor cursor = { .rest = request->target };
    if (!slice_equal(request->method, SLICE("GET")) || !slice_skip(&cursor.rest, slice_of(path)) ||
        !slice_skip(&cursor.rest, SLICE("?")))
        return query;
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        struct buffer value = { .sensitive = true };
        escaping_decode(ESCAPING_FORM, parameter.value, &value);
        if (!parameter.after_semicolon)
            view_set(query, parameter.name, view_text(buffer_slice(&value)));
        buffer_free(&value);
    }
    return query;
}

static bool answer(int fd, const struct request_parts *request, const char *path, const char *state,
                   json_t *input, struct error *error)
{
    json_t *query = read_query(request, path);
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

static bool read_visitor(struct callback *callback, size_t visitor, const char *state, json_t *input,
                         struct error *error)
{
    enum { STEP = 4096 };
    struct buffer *head = &callback->heads[visitor];
    int fd = callback->sockets[visitor].fd;
    char *room = buffer_reserve(head, STEP);
    ssize_t got = room ? read(fd, room, STEP) : 0;
    if (got > 0)
        buffer_commit(head, (size_t)got);
    bool has_ended = got == 0 || (got < 0 && errno != EAGAIN);
    struct slice received = buffer_slice(head);
    struct h1_request request;
    enum parsed parsed = h1_take_request_head(&received, &request);
    if (parsed == PARSED_MALFORMED)
        request.parts = (struct request_parts){ 0 }; /* which is answered with 400 */
    bool ok = parsed == PARSED_NEEDS_MORE || answer(fd, &request.parts, callback->path, state, input, error);
    if (parsed != PARSED_NEEDS_MORE || has_ended)
        close_visitor(callback, visitor);
    return ok;
}

bool callback_wait(struct callback *callback, const char *state, int timeout_ms, json_t *input,
                   struct error *error)
{
    if (poll(callback->sockets, VISITORS_MAX + 1, timeout_ms) <= 0)
        return true;
    for (size_t i = 0; i < VISITORS_MAX; i++) {
        if (callback->sockets[i].revents && !read_visitor(callback, i, state, input, error))
            return false;
    }
    struct endpoint peer;
    int fd = socket_accept(callback->sockets[VISITORS_MAX].fd, &peer);
    if (fd >= 0) {
        size_t visitor = callback->visits++ % VISITORS_MAX;
        close_visitor(callback, visitor);
        callback->sockets[visitor].fd = fd;
        callback->heads[visitor] = (struct buffer){ .cap = HEAD_MAX, .sensitive = true };
    }
    return true;
}
