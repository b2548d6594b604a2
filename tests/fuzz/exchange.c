/*
 * A script for both ends of the gateway. Each step is a line end, "@", a letter and its text. A small letter
 * is for the client, and a capital for the newest connection to an origin.
 *
 *     s S   say the text, with $P for the placeholder and $K for the key
 *     l     the same, with $P for the sandbox's token and $A for its login
 *     f F   say an HTTP/2 frame
 *     e E   end the output
 *     r R   reset the connection
 *     n N   turn to the next client, or to the previous connection to an origin
 *     t h   start TLS, for HTTP/1.1 or HTTP/2
 *     H     origins choose HTTP/2 from now on
 *     p     pause or resume the sandbox
 *     k     tick
 *
 * The gateway runs until it is idle after each step, unless a "+" comes before the letter. With FUZZ_SHOW
 * set, the log and all that the peers heard are printed.
 */
#include "exchange.h"

#include "keygate/gateway/gateway.h"
#include "keygate/net/socket.h"
#include "keygate/os/clock.h"

#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <stdlib.h>

#define ALPN_H2 "\2h2"
#define ALPN_H1 "\10http/1.1"

enum { STEPS_MAX = 48, TURNS_MAX = 32 };

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_len,
                           const unsigned char *offered, unsigned offered_len, void *context)
{
    (void)context;
    if (!SSL_get_app_data(ssl) ||
        !slice_starts_with((struct slice){ (const char *)offered, offered_len }, SLICE(ALPN_H2)))
        return SSL_TLSEXT_ERR_NOACK;
    *chosen = offered + 1;
    *chosen_len = offered[0];
    return SSL_TLSEXT_ERR_OK;
}

static SSL *new_tls(void)
{
    static SSL_CTX *context;
    if (!context) {
        HOLDS(context = SSL_CTX_new(TLS_method()));
        HOLDS(SSL_CTX_set1_groups_list(context, KEY_EXCHANGE) == 1);
        SSL_CTX_set_num_tickets(context, 0);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_NO_AUTO_CHAIN);
        SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    }
    SSL *ssl = SSL_new(context);
    HOLDS(ssl);
    return ssl;
}

static void serve_tls(struct scene *scene, struct peer *origin)
{
    static X509 *leaf;
    const struct ca *ca = scene->rig->control.state.tls->ca;
    struct host host;
    if (!leaf)
        HOLDS(host_parse(SLICE("api.test"), &host) && (leaf = ca_mint(ca, &host, clock_wall())));
    SSL *ssl = new_tls();
    HOLDS(ca_present(ca, leaf, ssl));
    SSL_set_app_data(ssl, scene->origins_speak_h2 ? scene : NULL);
    SSL_set_accept_state(ssl);
    peer_start_tls(origin, ssl);
}

static void open_tls(struct peer *client, bool wants_h2)
{
    if (client->fd < 0 || client->ssl)
        return;
    struct slice offer = wants_h2 ? SLICE(ALPN_H2) : SLICE(ALPN_H1);
    SSL *ssl = new_tls();
    HOLDS(SSL_set_alpn_protos(ssl, (const unsigned char *)offer.ptr, (unsigned)offer.len) == 0);
    SSL_set_connect_state(ssl);
    peer_start_tls(client, ssl);
    if (wants_h2) {
        peer_say(client, SLICE(NGHTTP2_CLIENT_MAGIC));
        peer_say_frame(client, SLICE("400"));
    }
}

/* The last comes from another address, and so is a stranger. */
static void add_client(struct scene *scene)
{
    struct rig *rig = scene->rig;
    struct endpoint from;
    scene->clients[scene->client_count++] = peer_of(socket_connect(&rig->proxy.endpoint));
    int fd;
    while ((fd = socket_accept(rig->proxy.fd, &from)) < 0)
        HOLDS(errno == EAGAIN);
    if (scene->client_count < CLIENTS_MAX)
        HOLDS(ip_parse(SLICE(SANDBOX_ADDRESS), &from.ip));
    gateway_callbacks.accept(rig->worker, fd, &from, NULL);
}

static bool accept_origin(struct scene *scene, enum site site)
{
    struct endpoint from;
    int fd = socket_accept(scene->rig->sites[site].fd, &from);
    if (fd < 0)
        return false;
    if (scene->is_over || scene->origin_count == ORIGINS_MAX) {
        socket_reset(fd);
        return true;
    }
    scene->origin = scene->origin_count++;
    scene->origins[scene->origin] = peer_of(fd);
    scene->sites[scene->origin] = site;
    if (site == SITE_TLS)
        serve_tls(scene, &scene->origins[scene->origin]);
    return true;
}

/* False if it is still busy, as it may rightly be with a compression bomb. */
static bool settle(struct scene *scene)
{
    for (size_t turn = 0; turn < TURNS_MAX; turn++) {
        bool is_busy = false;
        for (enum site site = 0; site < SITES; site++)
            is_busy |= accept_origin(scene, site);
        for (size_t i = 0; i < scene->client_count; i++)
            is_busy |= peer_attend(&scene->clients[i]);
        for (size_t i = 0; i < scene->origin_count; i++)
            is_busy |= peer_attend(&scene->origins[i]);
        if (!rig_turn(scene->rig) && !is_busy)
            return true;
    }
    return false;
}

static void act(struct peer *peer, char letter, struct slice text)
{
    if (letter == 's' || letter == 'l')
        peer_say(peer, text);
    else if (letter == 'f')
        peer_say_frame(peer, text);
    else if (letter == 'e')
        peer_end_output(peer);
    else if (letter == 'r')
        peer_reset(peer);
}

static void set_paused(struct rig *rig, bool paused)
{
    rig->sandbox->record.paused = paused;
    gateway_callbacks.review(rig->worker);
    loop_settle(&rig->loop);
}

static void take_step(struct scene *scene, char letter, struct slice text)
{
    struct rig *rig = scene->rig;
    if (letter == 'n') {
        scene->client = (scene->client + 1) % CLIENTS_MAX;
        if (scene->client == scene->client_count)
            add_client(scene);
    } else if (letter == 'N' && scene->origin_count > 0) {
        scene->origin = (scene->origin + scene->origin_count - 1) % scene->origin_count;
    } else if (letter == 't' || letter == 'h') {
        open_tls(&scene->clients[scene->client], letter == 'h');
    } else if (letter == 'H') {
        scene->origins_speak_h2 = true;
    } else if (letter == 'p') {
        set_paused(rig, !rig->sandbox->record.paused);
    } else if (letter == 'k') {
        gateway_callbacks.tick(rig->worker);
    } else if (letter == ascii_lower(letter)) {
        act(&scene->clients[scene->client], letter, text);
    } else if (scene->origin_count > 0) {
        act(&scene->origins[scene->origin], ascii_lower(letter), text);
    }
}

static void show_transcript(const struct scene *scene, struct slice log)
{
    for (size_t i = 0; i < scene->client_count; i++)
        show("a client heard", buffer_slice(scene->clients[i].heard));
    for (size_t i = 0; i < scene->origin_count; i++)
        show("an origin heard", buffer_slice(scene->origins[i].heard));
    fprintf(stderr, "%.*s", SLICE_ARG(log));
}

static void end(struct scene *scene)
{
    scene->is_over = true;
    for (size_t i = 0; i < scene->client_count; i++)
        peer_reset(&scene->clients[i]);
    for (size_t i = 0; i < scene->origin_count; i++)
        peer_reset(&scene->origins[i]);
    HOLDS(settle(scene));
    rig_check_idle(scene->rig);
    set_paused(scene->rig, false);
}

void fuzz_exchange(struct slice input)
{
    struct scene scene = { .rig = rig_get() };
    add_client(&scene);
    slice_skip(&input, SLICE("@"));
    for (size_t i = 0; i < STEPS_MAX && input.len > 0; i++) {
        struct slice step = take_part(&input, SLICE("\n@"));
        bool hurries = slice_skip(&step, SLICE("+"));
        char letter = (char)take_byte(&step);
        const char *own = letter == 'l' ? scene.rig->sandbox->token.text : scene.rig->placeholder;
        take_step(&scene, letter, expand(step, own));
        if (!hurries)
            settle(&scene);
    }
    end(&scene);
    struct slice log = rig_take_log(scene.rig);
    if (getenv("FUZZ_SHOW"))
        show_transcript(&scene, log);
    scene_check(&scene, log);
}
