/* Who may ask what over TCP. A browser will send a request for any page that it shows, so it is doubted too.
 */
#include "internal.h"

#include "keygate/admin/remote.h"
#include "keygate/os/clock.h"

#include <stdio.h>

enum {
    STRANGER_BODY_MAX = 1024,
    CONNECT_BODY_MAX = 16 * 1024,
    DEVELOPER_BODY_MAX = 2 * 1024 * 1024,
    MEMBER_BODY_MAX = 96 * 1024 * 1024,
};

static struct slice value_of(struct fields fields, const char *name)
{
    const struct field *field = fields_find(fields, slice_of(name));
    return field ? field->value : (struct slice){ 0 };
}

static bool repeats_a_judged_field(struct fields fields)
{
    static const char *const judged[] = { "Host",         "Origin",   "Sec-Fetch-Site", "Authorization",
                                          "Content-Type", ROLE_FIELD, LOGIN_TIME_FIELD };
    for (size_t i = 0; i < COUNT_OF(judged); i++) {
        if (fields_count(fields, slice_of(judged[i])) > 1)
            return true;
    }
    return false;
}

static bool names_listener(const struct origin *origin, const struct endpoint *listener)
{
    return origin->port == listener->port &&
           (origin->host.is_ip
                ? ip_equal(&origin->host.ip, &listener->ip)
                : ip_is_loopback(&listener->ip) && strcmp(origin->host.name, "localhost") == 0);
}

/* A page whose own name has been pointed at this port (DNS rebinding) still sends that name. */
static bool host_is_ours(const struct web *web, struct slice host, struct origin *addressed)
{
    if (web->url.port != 0 && origin_parse(host, web->url.tls, addressed) &&
        origin_equal(addressed, &web->url))
        return true;
    return origin_parse(host, web->tls != NULL, addressed) &&
           (names_listener(addressed, &web->control->state.admin_listener) ||
            (web->tls && web_tls_covers(web->tls, &addressed->host)));
}

/* A reverse proxy may have rewritten Host, so `admin_url` counts whatever was addressed. */
static bool origin_is_ours(const struct web *web, struct slice text, const struct origin *addressed)
{
    struct origin origin;
    bool tls;
    return scheme_take(&text, &tls) && origin_parse(text, tls, &origin) &&
           (origin_equal(&origin, addressed) || origin_equal(&origin, &web->url));
}

/* A scraper names each node by an address that the node may not know. Rebinding needs a name. */
static bool host_is_address(const struct web *web, struct slice host, struct origin *addressed)
{
    return origin_parse(host, web->tls != NULL, addressed) && addressed->host.is_ip;
}

/* `same-site` is another port of this host, which may well be an agent's. Any page may link to the console.
 */
static struct http_error screen_provenance(const struct web *web, struct fields fields,
                                           const struct web_request *request)
{
    struct origin addressed;
    struct slice host = value_of(fields, "Host");
    struct slice origin = value_of(fields, "Origin"), site = value_of(fields, "Sec-Fetch-Site");
    if (!host_is_ours(web, host, &addressed) &&
        !(strcmp(request->path, METRICS_PATH) == 0 && host_is_address(web, host, &addressed)))
        return HTTP_ERROR(403, "the Host header does not name this server; if it should, set admin_url");
    if ((origin.ptr && !origin_is_ours(web, origin, &addressed)) ||
        (request->is_api && site.ptr && !slice_equal(site, SLICE("same-origin")) &&
         !slice_equal(site, SLICE("none"))))
        return HTTP_ERROR(403, "the request comes from a page of another origin");
    return NO_HTTP_ERROR;
}

static struct shown_token shown_by(const struct web_request *request)
{
    return (struct shown_token){ .text = slice_of(request->bearer),
                                 .role = request->role,
                                 .logged_in = request->logged_in };
}

static bool bears_identity(const struct web_request *request)
{
    struct slice text = slice_of(request->bearer);
    return oidc_looks_like_token(text) || text.len > OIDC_TOKEN_MAX;
}

static bool is_still_admitted(const struct web *web, const struct web_request *request, struct token *token)
{
    struct shown_token shown = shown_by(request);
    struct error cause;
    return request->has_token && issuers_admit(web->control, &shown, token, &cause) == TOKEN_TAKEN;
}

struct token *web_bearer(const struct web *web, const struct web_request *request, struct token *room)
{
    if (bears_identity(request))
        return is_still_admitted(web, request, room) ? room : NULL;
    struct token *token = tokens_find(&web->tokens, web->control->store, slice_of(request->bearer));
    return token && token->kind != TOKEN_LOGIN && token_is_live(token, clock_wall()) ? token : NULL;
}

bool web_needs_no_token(const struct web_request *request)
{
    return strcmp(request->path, LOGIN_PATH) == 0 ||
           slice_starts_with(slice_of(request->path), SLICE(RUN_LINK_PREFIX));
}

bool web_copy_bearer(struct web *web, const struct web_request *request, struct token *copy)
{
    return bears_identity(request)
               ? is_still_admitted(web, request, copy)
               : tokens_copy_live(&web->tokens, web->control->store, slice_of(request->bearer), copy);
}

static void take_token(struct web_request *request, const struct token *token)
{
    request->has_token = true;
    request->body_max = token->record.rights.role == ROLE_DEVELOPER ? DEVELOPER_BODY_MAX : MEMBER_BODY_MAX;
}

static struct http_error screen_identity(struct web *web, struct fields fields, struct web_request *request)
{
    struct slice role = value_of(fields, ROLE_FIELD), login_time = value_of(fields, LOGIN_TIME_FIELD);
    struct token token;
    request->role = ROLES;
    request->logged_in = NEVER;
    if (role.ptr && !role_parse(role, &request->role))
        return HTTP_ERROR(400, ROLE_FIELD " takes " ROLE_WORDS);
    if (login_time.ptr && !time_parse(login_time, &request->logged_in))
        return HTTP_ERROR(400, LOGIN_TIME_FIELD " takes a time, such as 2030-01-31T12:00:00Z");
    struct shown_token shown = shown_by(request);
    shown.awaited_fetch = &request->awaited_fetch;
    shown.peer = request->peer.text;
    enum token_verdict verdict = issuers_admit(web->control, &shown, &token, &request->cause);
    if (verdict == TOKEN_TAKEN) {
        take_token(request, &token);
        return NO_HTTP_ERROR;
    }
    if (verdict == TOKEN_AWAITS_KEYS)
        return AWAITS_KEYS;
    error_format(&request->cause, IDENTITY_REFUSED "%s", request->cause.text);
    return HTTP_ERROR(verdict == TOKEN_LACKS_KEYS ? 503 : 401, request->cause.text);
}

static struct http_error screen_bearer(struct web *web, struct fields fields, struct web_request *request)
{
    struct slice login = value_of(fields, "Authorization");
    struct token token;
    if (!slice_skip_nocase(&login, SLICE("Bearer ")))
        return NO_HTTP_ERROR;
    snprintf(request->bearer, sizeof request->bearer, "%.*s", SLICE_ARG(slice_trim(login)));
    if (bears_identity(request))
        return screen_identity(web, fields, request);
    if (web_copy_bearer(web, request, &token))
        take_token(request, &token);
    return NO_HTTP_ERROR;
}

static struct http_error screen_call(struct web *web, struct fields fields, struct web_request *request)
{
    struct slice type = value_of(fields, "Content-Type");
    struct http_error http_error = screen_bearer(web, fields, request);
    if (http_error.status)
        return http_error;
    if (!request->has_token && !web_needs_no_token(request))
        return NO_TOKEN;
    if (strcmp(request->method, "POST") == 0 &&
        !slice_equal_nocase(slice_trim(slice_next(&type, ';')), SLICE("application/json")))
        return HTTP_ERROR(415, "a POST needs Content-Type: application/json");
    return NO_HTTP_ERROR;
}

static struct http_error read_request_line(const struct request_parts *head, struct web_request *request)
{
    static const char *const methods[] = { "GET", "HEAD", "POST" };
    struct slice target = head->target;
    request->is_api = request->local || slice_starts_with(target, SLICE("/v1/"));
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (slice_equal(head->method, slice_of(methods[i])))
            request->method = methods[i];
    }
    if (!request->method[0] || (!request->is_api && strcmp(request->method, "POST") == 0))
        return HTTP_ERROR(405, "that method is not taken here");
    /* A call keeps its query, and so matches no route: an input must never be ignored. */
    if (!slice_to_string(request->is_api ? target : slice_next(&target, '?'), request->path,
                         sizeof request->path))
        return HTTP_ERROR(414, "the path is too long");
    return request->path[0] == '/' ? NO_HTTP_ERROR
                                   : HTTP_ERROR(400, "this is keygate's admin port, not its proxy");
}

static struct http_error screen_remote(struct web *web, struct fields fields, struct web_request *request)
{
    if (repeats_a_judged_field(fields))
        return HTTP_ERROR(400, "a header is repeated");
    const struct web_page *page = web_page_find(request->path);
    bool is_probe = page && !page->needs_token;
    workers_lock(web->control->workers);
    struct http_error http_error = is_probe ? NO_HTTP_ERROR : screen_provenance(web, fields, request);
    workers_unlock(web->control->workers);
    if (!http_error.status && (request->is_api || (page && page->needs_token)))
        http_error = screen_call(web, fields, request);
    return http_error;
}

struct http_error web_screen(struct web *web, const struct request_parts *head, struct web_request *request)
{
    struct http_error http_error = read_request_line(head, request);
    request->body_max = request->local ? MEMBER_BODY_MAX : STRANGER_BODY_MAX;
    if (!http_error.status && !request->local)
        http_error = screen_remote(web, head->fields, request);
    if (strcmp(request->path, RUN_CONNECT_PATH) == 0)
        request->body_max = CONNECT_BODY_MAX;
    return !http_error.status && head->length > (int64_t)request->body_max
               ? HTTP_ERROR(413, "the body is too large")
               : http_error;
}
