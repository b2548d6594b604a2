#include "keygate/http/request.h"

#include "keygate/base/encoding.h"
#include "keygate/base/recycle.h"
#include "keygate/http/path.h"
#include "keygate/http/query.h"

#include <stdlib.h>

enum { METHOD_MAX = 32 };

/* A request and the memory that its slices point into. */
struct stored_request {
    struct request request;
    char override[METHOD_MAX];
    char *free_text;
    struct field fields[];
};

static bool is_method_override(struct slice name)
{
    return field_name_resembles(name, SLICE("x-http-method-override")) ||
           field_name_resembles(name, SLICE("x-http-method")) ||
           field_name_resembles(name, SLICE("x-method-override"));
}

static bool is_target_override(struct slice name)
{
    return field_name_resembles(name, SLICE("x-original-url")) ||
           field_name_resembles(name, SLICE("x-rewrite-url")) ||
           field_name_resembles(name, SLICE("x-forwarded-host"));
}

static bool is_answered_here(struct slice name)
{
    return slice_equal_nocase(name, SLICE("host")) || slice_equal_nocase(name, SLICE("expect"));
}

bool request_field_steers(struct slice name)
{
    return is_method_override(name) || is_target_override(name) || is_answered_here(name) ||
           slice_equal_nocase(name, SLICE("authorization")) ||
           slice_equal_nocase(name, SLICE("content-type")) ||
           slice_equal_nocase(name, SLICE("content-encoding"));
}

bool method_is_safe(struct slice method)
{
    return slice_equal(method, SLICE("GET")) || slice_equal(method, SLICE("HEAD")) ||
           slice_equal(method, SLICE("OPTIONS"));
}

bool method_echoes(struct slice method)
{
    return slice_equal(method, SLICE("TRACE")) || slice_equal(method, SLICE("TRACK"));
}

static struct slice keep(struct stored_request *stored, struct slice text)
{
    struct slice copy = { stored->free_text, text.len };
    if (text.len > 0)
        memcpy(stored->free_text, text.ptr, text.len);
    stored->free_text += text.len;
    return copy;
}

static struct slice keep_upper(char *room, struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        room[i] = ascii_upper(text.ptr[i]);
    return (struct slice){ room, text.len };
}

static bool is_method(struct slice text)
{
    return is_token(text) && text.len <= METHOD_MAX;
}

static bool is_target_character(char c)
{
    return (unsigned char)c > ' ' && c != 0x7f && c != '#';
}

/* Takes scheme://authority off a whole URL (RFC 9112, section 3.2.2). */
static bool take_url_origin(struct slice *target, struct slice *authority, bool *tls)
{
    if (!scheme_take(target, tls))
        return false;
    size_t end = size_min(slice_find(*target, SLICE("/")), slice_find(*target, SLICE("?")));
    return slice_take(target, end, authority);
}

static struct refusal read_target(struct stored_request *stored, struct slice target,
                                  const struct origin *tunnel)
{
    struct request *request = &stored->request;
    if (!slice_all(target, is_target_character))
        return REFUSE(BAD_REQUEST, "the target holds white space, a control character or a fragment");

    struct slice authority;
    struct origin named;
    bool tls, is_url = take_url_origin(&target, &authority, &tls);
    if (!is_url && !tunnel)
        return REFUSE(BAD_REQUEST, "this is a proxy, so it takes CONNECT or a whole http:// or https:// URL");
    if (!is_url && !slice_starts_with(target, SLICE("/")))
        return REFUSE(BAD_REQUEST, "the target is not a path");

    struct slice slash = keep(stored, slice_starts_with(target, SLICE("/")) ? SLICE("") : SLICE("/"));
    request->target = (struct slice){ slash.ptr, slash.len + keep(stored, target).len };
    request->query = request->target;
    request->path = slice_next(&request->query, '?');
    if (!is_url)
        return NO_REFUSAL;

    if (!origin_parse(authority, tls, &named))
        return REFUSE(BAD_REQUEST, "the URL has no valid host and port");
    if (tunnel && !origin_equal(&named, tunnel))
        return REFUSE(HOST_MISMATCH, "the URL names another origin than CONNECT did");
    request->origin = named;
    return NO_REFUSAL;
}

static struct refusal read_host(struct stored_request *stored, const struct request_parts *parts)
{
    struct request *request = &stored->request;
    const struct field *host = fields_find(parts->fields, SLICE("host"));
    if (host ? fields_count(parts->fields, SLICE("host")) > 1 : !parts->host_optional)
        return REFUSE(BAD_REQUEST, "a request needs exactly one Host header");

    struct origin named;
    if (host && !origin_parse(host->value, request->origin.tls, &named))
        return REFUSE(BAD_REQUEST, "the Host header is not a valid host and port");
    if (host && !origin_equal(&named, &request->origin))
        return REFUSE(HOST_MISMATCH, "the Host header names another origin than the request was sent to");
    if (host && slice_is_ascii(host->value)) {
        request->authority = keep(stored, host->value);
        return NO_REFUSAL;
    }

    struct buffer canonical = { 0 };
    origin_write_authority(&request->origin, &canonical);
    request->authority = keep(stored, buffer_slice(&canonical));
    bool failed = canonical.failed;
    buffer_free(&canonical);
    return failed ? OUT_OF_MEMORY : NO_REFUSAL;
}

struct refusal request_note_override(struct request *request, struct slice method)
{
    struct stored_request *stored = CONTAINER_OF(request, struct stored_request, request);
    if (!is_method(method))
        return REFUSE(BAD_REQUEST, "the method override is not a method");
    if (request->method_override.len > 0 && !slice_equal_nocase(method, request->method_override))
        return REFUSE(BAD_REQUEST, "the request overrides its method in two ways");
    request->method_override = keep_upper(stored->override, method);
    return NO_REFUSAL;
}

static struct refusal read_query_override(struct stored_request *stored)
{
    struct refusal refusal = NO_REFUSAL;
    struct query_cursor cursor = { .rest = stored->request.query };
    struct parameter parameter;
    while (!refusal.code && query_next(&cursor, &parameter)) {
        if (!parameter_overrides_method(&parameter))
            continue;
        struct buffer method = { 0 };
        percent_decode_form(parameter.value, &method);
        refusal = request_note_override(&stored->request, buffer_slice(&method));
        buffer_free(&method);
    }
    return refusal;
}

static struct refusal read_fields(struct stored_request *stored, struct fields received)
{
    struct request *request = &stored->request;
    request->declares_length = fields_find(received, SLICE("content-length")) != NULL;
    request->expects_continue = fields_find(received, SLICE("expect")) != NULL;
    request->accepts_trailers = fields_list_has(received, SLICE("te"), SLICE("trailers"));
    request->wants_websocket =
        fields_list_has(received, SLICE("upgrade"), SLICE("websocket")) &&
        fields_list_has(received, SLICE("connection"), SLICE("upgrade")); /* RFC 9110, section 7.8 */
    if (request->wants_websocket && (!slice_equal(request->method, SLICE("GET")) || request->length != 0))
        return REFUSE(BAD_REQUEST, "a WebSocket starts with a GET that has no body");

    for (size_t i = 0; i < received.count; i++) {
        struct field field = received.items[i];
        if (is_target_override(field.name))
            return REFUSE(AMBIGUOUS_PATH, "X-Original-URL, X-Rewrite-URL and X-Forwarded-Host are refused");
        struct refusal refusal =
            is_method_override(field.name) ? request_note_override(request, field.value) : NO_REFUSAL;
        if (refusal.code)
            return refusal;
        stored->fields[i].name = keep(stored, field.name);
        stored->fields[i].value = keep(stored, field.value);
    }
    request->fields = (struct fields){ stored->fields, received.count };
    fields_remove_hop_by_hop(&request->fields);
    fields_remove(&request->fields, is_answered_here);
    return NO_REFUSAL;
}

static struct refusal read_parts(struct stored_request *stored, const struct request_parts *parts,
                                 const struct origin *tunnel)
{
    struct request *request = &stored->request;
    if (!is_method(parts->method))
        return REFUSE(BAD_REQUEST, "the method is not valid");
    request->method = keep_upper(stored->free_text, parts->method);
    stored->free_text += parts->method.len;
    if (slice_equal(request->method, SLICE("CONNECT")))
        return REFUSE(BAD_REQUEST, "CONNECT is taken only once, at the start of a connection");

    struct refusal refusal = read_target(stored, parts->target, tunnel);
    if (!refusal.code)
        refusal = read_host(stored, parts);
    if (!refusal.code)
        refusal = path_check(request->path);
    if (!refusal.code)
        refusal = read_fields(stored, parts->fields);
    if (!refusal.code)
        refusal = read_query_override(stored);
    return refusal;
}

void request_write_url(const struct request *request, struct buffer *out)
{
    origin_write(&request->origin, out);
    buffer_add(out, request->target);
}

struct request request_for_tunnel(const struct origin *target)
{
    return (struct request){ .method = SLICE("CONNECT"),
                             .origin = { target->host, target->port, false },
                             .is_tunnel = true };
}

struct request *request_new(const struct request_parts *parts, const struct origin *tunnel)
{
    /* Host is kept twice, or once beside its canonical form; the target may gain a slash. */
    size_t text_size = parts->method.len + parts->target.len + 1 + HOST_SIZE + sizeof "[]:65535";
    for (size_t i = 0; i < parts->fields.count; i++) {
        struct field field = parts->fields.items[i];
        text_size += field.name.len + field.value.len * (is_answered_here(field.name) ? 2 : 1);
    }
    struct stored_request *stored =
        recycle_malloc(sizeof *stored + parts->fields.count * sizeof(struct field) + text_size);
    if (!stored)
        return NULL;
    stored->free_text = (char *)(stored->fields + parts->fields.count);
    stored->request = (struct request){ .length = parts->length };
    if (tunnel)
        stored->request.origin = *tunnel;

    struct refusal refusal = read_parts(stored, parts, tunnel);
    stored->request.refusal = parts->refusal.code ? parts->refusal : refusal;
    return &stored->request;
}
