/* The home's two Unix sockets. Their mode is their only login. */
#include "internal.h"
#include "run_server.h"

#include <stdlib.h>

struct admin_server {
    struct web *web;
    struct run_server *runs;
};

static bool open_admin_socket(struct web *web, struct error *error)
{
    const struct home *home = &web->control->home;
    int fd = home_socket_listen(home, SOCKET_FOR_ADMIN);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot listen on %s", home_file(home, HOME_SOCKET).text);
    web_accept_on(web, WEB_SOCKET, fd);
    return web_start_thread(web, error);
}

struct admin_server *admin_server_start(struct control *control, struct event_base *base, struct web *web,
                                        struct error *error)
{
    struct admin_server *server = malloc(sizeof *server);
    if (!server) {
        error_format(error, "out of memory");
        return NULL;
    }
    /* Whoever finds the admin socket open may count on the other. */
    *server = (struct admin_server){ web, run_server_start(control, base, error) };
    if (server->runs && open_admin_socket(web, error))
        return server;
    admin_server_stop(server);
    return NULL;
}

void admin_server_retire(struct admin_server *server)
{
    web_retire(server->web);
    run_server_retire(server->runs);
}

bool admin_server_is_deserted(const struct admin_server *server)
{
    return web_is_deserted(server->web) && !run_server_has_newcomer(server->runs);
}

void admin_server_defer_runs(struct admin_server *server)
{
    run_server_stop_accepting(server->runs);
}

void admin_server_stop(struct admin_server *server)
{
    if (!server)
        return;
    if (server->runs)
        run_server_stop(server->runs);
    free(server);
}
