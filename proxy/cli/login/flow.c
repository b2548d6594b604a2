#include "flow.h"
#include "cli/print.h"
#include "cli/secret/callback.h"

#include "keygate/base/encoding.h"
#include "keygate/http/packed_request.h"
#include "keygate/keys/consent.h"
#include "keygate/os/clock.h"

#include <openssl/rand.h>
#include <stdio.h>

#define PERSON_PATIENCE (15 * MINUTE)
#define NOBODY_CAME "no one finished the login within 15m"

enum { POLL_MS = 200 };

struct flow {
    const struct login_request *request;
    json_t *discovery, *login;
    struct arena arena;
    struct minting minting;
    struct consent consent;
    int status; /* of the provider's latest answer */
    json_t *answer;
};

static bool discover(struct flow *flow, struct error *error)
{
    const char *issuer = text_at(flow->request->offer, "url");
    struct buffer url = { 0 }, request = { 0 };
    struct field accept = { SLICE("Accept"), SLICE("application/json") };
    oidc_write_discovery_url(issuer, &url);
    bool ok = ((oidc_url_is_safe(buffer_slice(&url)) && !strchr(issuer, '?') &&
                packed_request_write_own("GET", buffer_slice(&url), (struct fields){ &accept, 1 }, SLICE(""),
                                         &request)) ||
               FAIL(error, "the server names an issuer that is not an https:// URL")) &&
              provider_ask(buffer_slice(&request), flow->request->server->roots, &flow->status,
                           &flow->discovery, error) &&
              (oidc_check_discovery(flow->discovery, issuer, error) ||
               FAIL(error, "cannot log in with %s: %s", issuer, error->text));
    buffer_free(&url);
    buffer_free(&request);
    return ok;
}

static bool take_endpoint(const struct flow *flow, const char *name, const char **url, struct error *error)
{
    *url = text_at(flow->discovery, name);
    return oidc_url_is_safe(slice_of(*url)) || FAIL(error, "the provider has no https:// %s", name);
}

static bool lists(const json_t *list, const char *word)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (slice_equal(slice_of_json(json_array_get(list, i)), slice_of(word)))
            return true;
    }
    return false;
}

static void choose_scopes(struct flow *flow)
{
    static const char *const usual[] = { "email", "profile", "groups", "offline_access" };
    const json_t *named = json_object_get(flow->request->offer, "scopes");
    struct strings *scopes = &flow->minting.scopes;
    if (!lists(named, "openid"))
        ARENA_PUSH(&flow->arena, scopes, (const char *)"openid");
    for (size_t i = 0; i < json_array_size(named); i++)
        ARENA_PUSH(&flow->arena, scopes, arena_string(&flow->arena, slice_of_json(json_array_get(named, i))));
    for (size_t i = 0; json_array_size(named) == 0 && i < COUNT_OF(usual); i++) {
        if (lists(json_object_get(flow->discovery, "scopes_supported"), usual[i]))
            ARENA_PUSH(&flow->arena, scopes, usual[i]);
    }
}

static bool prepare(struct flow *flow, struct error *error)
{
    const json_t *offer = flow->request->offer;
    struct minting *minting = &flow->minting;
    if (!discover(flow, error) || !take_endpoint(flow, "token_endpoint", &minting->token_url, error))
        return false;
    if (flow->request->by_device
            ? !take_endpoint(flow, "device_authorization_endpoint", &minting->device_url, error)
            : !take_endpoint(flow, "authorization_endpoint", &minting->auth_url, error))
        return false;
    minting->client_id = text_at(offer, "client_id");
    minting->sends_secret_in_body = true;
    choose_scopes(flow);
    const char *revoke_url = text_at(flow->discovery, "revocation_endpoint");
    flow->login = json_pack("{ss ss ss ss ss ss}", "server", flow->request->server->url, "issuer",
                            text_at(offer, "url"), "client_id", minting->client_id, "public_secret",
                            text_at(offer, "public_secret"), "token_url", minting->token_url, "revoke_url",
                            oidc_url_is_safe(slice_of(revoke_url)) ? revoke_url : "");
    return flow->login || FAIL(error, "out of memory");
}

static bool ask_next(struct flow *flow, struct slice code, struct error *error)
{
    struct buffer request = { .sensitive = true };
    json_decref(flow->answer);
    flow->answer = NULL;
    bool ok = (consent_write_question(&flow->consent, &flow->minting, code, &request) ||
               FAIL(error, "the request to the provider cannot be written")) &&
              provider_ask(buffer_slice(&request), flow->request->server->roots, &flow->status, &flow->answer,
                           error);
    buffer_free(&request);
    return ok;
}

static bool log_in_by_device(struct flow *flow, struct error *error)
{
    struct consent *consent = &flow->consent;
    if (!consent_begin(consent, &flow->minting, slice_at(flow->request->offer, "public_secret"), NULL, NULL,
                       error) ||
        !ask_next(flow, SLICE(""), error) || !consent_read_device(consent, flow->status, flow->answer, error))
        return false;
    if (!oidc_url_is_safe(slice_of_json(consent->url)) ||
        !slice_is_printable(slice_of_json(consent->user_code)))
        return FAIL(error, "the provider's page is not an https:// URL, or its code is not plain text");
    complain("To log in to %s, open this on any device and enter the code %s", flow->request->server->url,
             json_string_value(consent->user_code));
    complain("  %s", json_string_value(consent->url));
    for (millis deadline = clock_steady() + PERSON_PATIENCE; clock_steady() < deadline;) {
        poll(NULL, 0, (int)consent->interval);
        if (!ask_next(flow, SLICE(""), error))
            return false;
        if (!consent_is_pending(consent, flow->answer))
            return saved_login_take_tokens(flow->login, flow->status, flow->answer, NULL, error);
    }
    return FAIL(error, NOBODY_CAME);
}

struct random_word {
    char text[2 * DIGEST_SIZE + 1];
};

static bool make_random(struct random_word *word, struct error *error)
{
    struct digest bytes;
    *word = (struct random_word){ "" };
    if (RAND_bytes((unsigned char *)bytes.bytes, DIGEST_SIZE) != 1)
        return FAIL(error, "there are no random bytes");
    hex_encode(digest_slice(&bytes), word->text);
    return true;
}

static bool wait_for_code(struct callback *callback, const char *state, json_t *brought, struct error *error)
{
    for (millis deadline = clock_steady() + PERSON_PATIENCE; clock_steady() < deadline;) {
        if (!callback_wait(callback, state, POLL_MS, brought, error))
            return false;
        if (text_at(brought, "code")[0])
            return true;
    }
    return FAIL(error, NOBODY_CAME);
}

/* With max_age the provider asks who is there, and dates that in `auth_time`, which a revocation looks at. */
static bool follow_redirect(struct flow *flow, struct callback *callback, struct error *error)
{
    char redirect_uri[sizeof "http://127.0.0.1:65535/keygate/" + HOST_SIZE];
    struct random_word state, nonce;
    snprintf(redirect_uri, sizeof redirect_uri, "http://127.0.0.1:%u%s", callback->port, callback->path);
    if (!make_random(&state, error) || !make_random(&nonce, error) ||
        !consent_begin(&flow->consent, &flow->minting, slice_at(flow->request->offer, "public_secret"),
                       redirect_uri, state.text, error))
        return false;
    complain("To log in to %s, open this in a browser on this machine:", flow->request->server->url);
    complain("  %s&nonce=%s&max_age=0", json_string_value(flow->consent.url), nonce.text);
    json_t *brought = json_object();
    bool ok = wait_for_code(callback, state.text, brought, error) &&
              ask_next(flow, slice_at(brought, "code"), error) &&
              saved_login_take_tokens(flow->login, flow->status, flow->answer, nonce.text, error);
    json_decref(brought);
    return ok;
}

/* The path names the server. A provider redirects only to what a client has registered, so a server that
 * names another service's client gets no code. */
static bool log_in_by_redirect(struct flow *flow, struct error *error)
{
    char path[sizeof "/keygate/" + HOST_SIZE];
    struct callback callback;
    snprintf(path, sizeof path, "/keygate/%s", flow->request->server->origin.host.name);
    if (!callback_open(&callback, flow->request->port, path, error))
        return false;
    bool ok = follow_redirect(flow, &callback, error);
    callback_close(&callback);
    return ok;
}

json_t *login_flow_run(const struct login_request *request, struct error *error)
{
    struct flow flow = { .request = request };
    bool ok = prepare(&flow, error) &&
              (request->by_device ? log_in_by_device(&flow, error) : log_in_by_redirect(&flow, error));
    json_t *login = ok ? json_incref(flow.login) : NULL;
    json_decref(flow.login);
    json_decref(flow.discovery);
    json_decref(flow.answer);
    consent_free(&flow.consent);
    arena_free(&flow.arena);
    return login;
}
