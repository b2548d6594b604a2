/* The host and base path of the operations. The key goes to that host, so nothing about it is guessed. */
#include "api.h"

#include "keygate/http/host.h"

#define GIVE_URL "; give the API's address with --url https://HOST/BASE"

static bool has_path(struct slice url)
{
    size_t slashes = slice_find(url, SLICE("//"));
    return slice_has(slashes < url.len ? slice_from(url, slashes + 2) : url, '/');
}

/* Fills in each variable's default. In a host, that is often only an example, unless the choices are listed.
 */
static MUST_USE bool fill_variables(const json_t *server, struct buffer *out)
{
    bool is_certain = true;
    struct slice rest = slice_trim(slice_at(server, "url")), before, name;
    while (slice_take_until(&rest, '{', &before)) {
        buffer_add(out, before);
        if (!slice_take_until(&rest, '}', &name))
            return false;
        const json_t *variable = view_get(json_object_get(server, "variables"), name);
        struct slice value = slice_at(variable, "default");
        bool is_in_path = has_path(buffer_slice(out)) || slice_starts_with(value, SLICE("/"));
        is_certain &= json_is_string(json_object_get(variable, "default")) &&
                      (is_in_path || json_object_get(variable, "enum"));
        buffer_add(out, value);
    }
    buffer_add(out, rest);
    return is_certain && !out->failed;
}

static bool is_base_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "/-._~:@$=+");
}

/* A URL with no host has no authority. So has one that is not https, or whose host is not plainly one. */
static MUST_USE bool parse_url(struct api *api, struct slice url, struct server *server)
{
    struct origin origin;
    bool tls = true, is_usable = true;
    *server = (struct server){ .base = "" };
    if (slice_skip(&url, SLICE("//")) || scheme_take(&url, &tls)) {
        struct slice authority = slice_next_of(&url, "/");
        is_usable = tls && !slice_has(authority, '*') && origin_parse(authority, true, &origin);
        if (is_usable) {
            struct buffer text = { 0 };
            origin_write_authority(&origin, &text);
            server->authority = arena_string(&api->arena, buffer_slice(&text));
            buffer_free(&text);
        }
    }
    while (slice_ends_with(url, SLICE("/")))
        url.len--;
    if ((url.len > 0 && url.ptr[0] != '/') || !slice_all(url, is_base_character)) {
        server->authority = NULL;
        return false;
    }
    server->base = arena_string(&api->arena, url);
    return is_usable;
}

static MUST_USE bool read_server(struct api *api, const json_t *node, struct server *server)
{
    struct buffer url = { 0 };
    bool is_certain = fill_variables(node, &url);
    bool ok = parse_url(api, buffer_slice(&url), server) && is_certain;
    buffer_free(&url);
    if (!ok)
        server->authority = NULL;
    return ok;
}

/* The first that is not plain HTTP. Later ones are often for testing, and take other keys. */
static const json_t *first_server(const json_t *node)
{
    const json_t *servers = json_object_get(node, "servers");
    for (size_t i = 0; i < json_array_size(servers); i++) {
        struct slice url = slice_at(json_array_get(servers, i), "url");
        if (!slice_skip_nocase(&url, SLICE("http://")))
            return json_array_get(servers, i);
    }
    return json_array_get(servers, 0);
}

/* Swagger 2 has the parts apart. */
static void read_swagger_server(struct api *api)
{
    const json_t *schemes = json_object_get(api->root, "schemes");
    bool has_tls = json_array_size(schemes) == 0;
    for (size_t i = 0; i < json_array_size(schemes); i++)
        has_tls |= slice_equal_nocase(slice_of_json(json_array_get(schemes, i)), SLICE("https"));
    struct slice host = slice_at(api->root, "host"), base = slice_at(api->root, "basePath");
    slice_skip(&base, SLICE("/"));
    struct buffer url = { 0 };
    buffer_add_text(&url, has_tls ? "https://" : "http://");
    buffer_add(&url, host);
    buffer_add_byte(&url, '/');
    buffer_add(&url, base);
    IGNORE_RESULT(parse_url(api, buffer_slice(&url), &api->server)); /* the authority tells */
    buffer_free(&url);
}

bool api_choose_server(struct api *api, const char *url, struct error *error)
{
    const json_t *first = first_server(api->root);
    if (json_object_get(api->root, "swagger"))
        read_swagger_server(api);
    else
        IGNORE_RESULT(read_server(api, first, &api->server)); /* the authority tells */
    if (url) {
        const char *files_base = api->server.base;
        api->is_server_given = true;
        if (!parse_url(api, slice_of(url), &api->server) || !api->server.authority)
            return FAIL(error,
                        "--url takes https://HOST or https://HOST/BASE, with no wildcard, login or query");
        if (!api->server.base[0] && !slice_ends_with(slice_of(url), SLICE("/")))
            api->server.base = files_base;
    }
    const char *named = first ? text_at(first, "url") : text_at(api->root, "host");
    if (!api->server.authority && named[0])
        return FAIL(error, "its server '%.200s' is not one fixed https:// host" GIVE_URL, named);
    return api->server.authority || FAIL(error, "it names no server" GIVE_URL);
}

struct server api_server_of(struct api *api, const json_t *node, struct server inherited)
{
    const json_t *own = first_server(node);
    struct server server;
    if (!own)
        return inherited;
    if (slice_equal(slice_at(own, "url"), slice_at(first_server(api->root), "url")))
        return api->server;
    if (!read_server(api, own, &server))
        return server;
    if (!server.authority)
        server.authority = api->server.authority;
    else if (api->is_server_given && strcmp(server.authority, api->server.authority) != 0)
        server.authority = NULL;
    return server;
}
