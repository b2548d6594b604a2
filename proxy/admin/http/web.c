/* Opening the TCP port as the settings say, and telling the workers where it is. */
#include "internal.h"

#include "keygate/net/socket.h"

#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>

static struct origin origin_for_browsers(const struct web *web, const struct endpoint *bound)
{
    if (web->url.port != 0)
        return web->url;
    struct origin origin = { .port = bound->port, .tls = web->tls != NULL };
    host_from_ip(&bound->ip, &origin.host);
    if (web->tls && !web_tls_covers(web->tls, &origin.host))
        web_tls_first_name(web->tls, &origin.host);
    return origin;
}

/* Only while the workers are suspended, or before they have started. */
static void publish(struct web *web, struct endpoint bound)
{
    web->control->state.admin_listener = bound;
    web->control->expiry_watch.admin_certificate = lifetime_of_server(web->tls);
    web->control->state.console = origin_for_browsers(web, &bound);
}

static bool cannot_open(const struct endpoint *endpoint, struct error *error)
{
    return FAIL_ERRNO(error, "cannot open the admin port %s", endpoint_format(endpoint).text);
}

bool web_reserve(const struct admin_settings *settings, struct error *error)
{
    SSL_CTX *tls = NULL;
    if (settings->cert && !(tls = web_tls_new(settings, error)))
        return false;
    SSL_CTX_free(tls);
    if (settings->listen.count == 0)
        return true;
    return socket_reserve("admin", settings->listen.items[0]) || cannot_open(settings->listen.items, error);
}

/* The workers stand still from before the port exists until they know to refuse it. */
static bool open_port(struct web *web, struct endpoint endpoint, struct error *error)
{
    workers_suspend(web->control->workers);
    int fd = socket_listen_lasting("admin", &endpoint);
    bool ok = fd >= 0 || cannot_open(&endpoint, error);
    if (ok) {
        publish(web, endpoint);
        web_accept_on(web, WEB_PORT, fd);
    }
    workers_resume(web->control->workers);
    return ok;
}

static struct endpoint any_loopback_port(void)
{
    return (struct endpoint){ ip_from_v4("\x7f\0\0\1"), 0 };
}

/* A port that `keygate console` had the last process open stays open. */
static bool open_first_port(struct web *web, const struct admin_settings *settings, struct error *error)
{
    struct endpoint loopback = any_loopback_port();
    if (settings->listen.count > 0)
        return open_port(web, web->asked, error);
    return !socket_is_inherited("admin", &loopback) || open_port(web, loopback, error);
}

static bool load_tokens(struct web *web, struct error *error)
{
    bool takes_turn = web->control->fleet.overlap.is_on;
    if (takes_turn)
        fleet_lock(web->control);
    bool ok =
        tokens_load(&web->tokens, web->control, error) && tokens_repeat_revocations(web->control, error);
    if (takes_turn)
        fleet_unlock(web->control);
    return ok;
}

bool web_ensure_open(struct web *web, struct error *error)
{
    return web->listeners[WEB_PORT] >= 0 || open_port(web, any_loopback_port(), error);
}

static struct endpoint asked_by(const struct admin_settings *settings)
{
    return settings->listen.count > 0 ? settings->listen.items[0] : (struct endpoint){ .port = 0 };
}

static void on_new_keys(void *context)
{
    struct web *web = context;
    web->has_new_keys = true;
    web_ring(&web->own_bell);
}

struct web *web_start(struct control *control, struct event_base *base, struct jobs *jobs,
                      struct error *error)
{
    const struct admin_settings *settings = &control->state.policy->settings.admin;
    struct web *web = malloc(sizeof *web);
    if (!web) {
        error_format(error, "out of memory");
        return NULL;
    }
    *web = (struct web){
        .control = control,
        .jobs = jobs,
        .asked = asked_by(settings),
        .url = settings->url,
        .listeners = { -1, -1 },
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .tokens.lock = PTHREAD_MUTEX_INITIALIZER,
    };
    control->tokens = &web->tokens;
    control->issuers = issuers_new(on_new_keys, web);
    if ((control->issuers || FAIL(error, "out of memory")) && web_prepare_thread(web, base, error) &&
        load_tokens(web, error) && (!settings->cert || (web->tls = web_tls_new(settings, error))) &&
        open_first_port(web, settings, error))
        return web;
    web_stop(web);
    return NULL;
}

static bool take_up(struct web *web, const struct admin_settings *settings, struct error *error)
{
    struct endpoint asked = asked_by(settings);
    if (!endpoint_equal(&asked, &web->asked) || (settings->listen.count > 0 && web->listeners[WEB_PORT] < 0))
        return FAIL(error, "'admin_listen' has changed, which needs a restart");
    if (!settings->cert != !web->tls)
        return FAIL(error, "'admin_cert' has been added or removed, which needs a restart");
    if (settings->listen.count == 0)
        return true;

    SSL_CTX *tls = NULL;
    if (settings->cert && !(tls = web_tls_new(settings, error)))
        return false;
    workers_suspend(web->control->workers);
    SSL_CTX_free(web->tls); /* open connections hold their own reference */
    web->tls = tls;
    web->url = settings->url;
    publish(web, web->control->state.admin_listener);
    workers_resume(web->control->workers);
    return true;
}

void web_refresh(struct web *web, struct error *warning)
{
    struct error error, earlier = *warning;
    if (!take_up(web, &web->control->state.policy->settings.admin, &error))
        error_format(warning, "%s%s%s; the admin port stays as it was, and the rest is in force",
                     earlier.text, earlier.text[0] ? ". " : "", error.text);
}

void web_stop(struct web *web)
{
    if (!web)
        return;
    web_stop_thread(web);
    SSL_CTX_free(web->tls);
    issuers_stop(web->control);
    tokens_save_use(web->control);
    web->control->tokens = NULL;
    tokens_free(&web->tokens);
    free(web);
}
