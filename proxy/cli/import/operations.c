/* The operations of the file, and the pattern of each one's path. */
#include "api.h"

#include "keygate/base/encoding.h"
#include "keygate/http/path.h"

enum { OPERATIONS_MAX = 20000, TEMPLATE_MAX = 1024 };

static bool is_plain(char c)
{
    return percent_is_unreserved(c) || ascii_is_one_of(c, ":@$=+!&'()");
}

static void add_wildcard(struct buffer *out)
{
    if (!slice_ends_with(buffer_slice(out), SLICE("*")))
        buffer_add_byte(out, '*');
}

/* Returns whether the pattern says exactly what the segment does. If not, it matches more. */
static bool add_segment(struct slice segment, struct buffer *out)
{
    bool is_exact = true;
    if (path_check(segment).code) {
        add_wildcard(out);
        return false;
    }
    while (segment.len > 0) {
        struct slice name;
        char c = segment.ptr[0];
        segment = slice_from(segment, 1);
        if (c == '{' && slice_take_until(&segment, '}', &name)) {
            is_exact &= name.len > 0 && !slice_has(name, '{');
            add_wildcard(out);
        } else if (is_plain(c)) {
            buffer_add_byte(out, c);
        } else if (c == ' ' || (unsigned char)c >= 0x80) {
            buffer_printf(out, "%%%02X", (unsigned char)c);
        } else {
            is_exact = false;
            add_wildcard(out);
        }
    }
    return is_exact;
}

/* An odd path gets no rule. It gets a pattern all the same, so that no wildcard of a lower effect takes it.
 */
static void make_pattern(struct api *api, const char *base, struct operation *operation)
{
    struct buffer whole = { 0 }, decoded = { 0 }, pattern = { 0 };
    struct slice after = operation->written, path = slice_next_of(&after, "?#");
    operation->is_odd = after.len > 0 || !slice_starts_with(path, SLICE("/")) || slice_has(path, '%');
    buffer_printf(&whole, "%s%s%.*s", base, slice_starts_with(path, SLICE("/")) ? "" : "/", SLICE_ARG(path));
    percent_decode(buffer_slice(&whole), &decoded);
    for (struct slice rest = slice_from(buffer_slice(&decoded), 1); rest.len > 0;) {
        struct slice segment = slice_next(&rest, '/');
        operation->is_odd |= segment.len == 0;
        if (segment.len == 0)
            continue;
        buffer_add_byte(&pattern, '/');
        operation->is_odd |= !add_segment(segment, &pattern);
        operation->depth++;
    }
    size_t len = pattern.len;
    if (len > 0 && !slice_ends_with(buffer_slice(&pattern), SLICE("*"))) {
        buffer_add_text(&pattern, ".*");
        operation->with_format = arena_string(&api->arena, buffer_slice(&pattern));
        buffer_truncate(&pattern, len);
    }
    if (len == 0 || slice_ends_with(path, SLICE("/")))
        buffer_add_byte(&pattern, '/');
    operation->pattern = arena_string(&api->arena, buffer_slice(&pattern));
    buffer_free(&whole);
    buffer_free(&decoded);
    buffer_free(&pattern);
}

static MUST_USE bool add_operation(struct api *api, struct operation operation, struct server server,
                                   struct error *error)
{
    if (api->operations.count == OPERATIONS_MAX)
        return FAIL(error, "it has more than %d operations; import a part of it", OPERATIONS_MAX);
    if (!document_resolve(api->root, &operation.node, error))
        return false;
    if (!json_is_object(operation.node) && !json_is_null(operation.node))
        return FAIL(error, "%s %.*s is not an operation", operation.method, SLICE_ARG(operation.written));
    server = api_server_of(api, operation.node, server);
    operation.authority = server.authority;
    make_pattern(api, server.base, &operation);
    if (!operation.left_out && !operation.authority)
        operation.left_out = "its server is another, or not one fixed https:// host";
    if (!operation.left_out && operation.is_odd)
        operation.left_out = "no rule can say exactly its path";
    ARENA_PUSH(&api->arena, &api->operations, operation);
    return true;
}

static const char *method_named(const char *key)
{
    static const char *const methods[] = { "GET", "HEAD",  "OPTIONS", "QUERY", "POST",
                                           "PUT", "PATCH", "DELETE",  "TRACE" };
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (slice_equal_nocase(slice_of(key), slice_of(methods[i])))
            return methods[i];
    }
    return NULL;
}

static MUST_USE bool read_item(struct api *api, const char *path, json_t *item, struct error *error)
{
    struct server server = api_server_of(api, item, api->server);
    struct operation operation = { .written = slice_of(path),
                                   .shared_parameters = json_object_get(item, "parameters") };
    const char *key;
    json_object_foreach(item, key, operation.node) {
        if (!api_count_step(api, error))
            return false;
        operation.method = method_named(key);
        operation.left_out =
            slice_equal(slice_of(operation.method), SLICE("TRACE")) ? "it would echo the key" : NULL;
        if (operation.method && !add_operation(api, operation, server, error))
            return false;
    }
    operation.left_out = "its method is unusual";
    json_object_foreach(json_object_get(item, "additionalOperations"), key, operation.node) {
        operation.is_unusual = !method_named(key);
        operation.method = operation.is_unusual ? key : method_named(key);
        if (!add_operation(api, operation, server, error))
            return false;
    }
    return true;
}

/* A path may have operations of its own beside a $ref, and so may what that names. */
static MUST_USE bool read_path_item(struct api *api, const char *path, json_t *item, struct error *error)
{
    json_t *last = item;
    if (strlen(path) > TEMPLATE_MAX)
        return FAIL(error, "the path '%.60s...' has more than %d bytes", path, TEMPLATE_MAX);
    if (!document_resolve(api->root, &last, error))
        return false;
    if (!json_is_object(last) && !json_is_null(last))
        return FAIL(error, "the path '%s' holds no operations", path);
    json_t *whole = json_object();
    bool ok = true;
    while (ok && item) {
        json_object_update_missing(whole, item);
        ok = document_follow(api->root, item, &item, error);
    }
    ok = ok && read_item(api, path, whole, error);
    json_decref(whole);
    return ok;
}

bool api_read_operations(struct api *api, struct error *error)
{
    static const char *const holders[] = { "paths", "x-ms-paths" };
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        json_t *paths = json_object_get(api->root, holders[i]), *item;
        const char *path;
        if (!document_resolve(api->root, &paths, error))
            return false;
        json_object_foreach(paths, path, item) {
            if (!slice_starts_with(slice_of(path), SLICE("x-")) && !read_path_item(api, path, item, error))
                return false;
        }
    }
    return api->operations.count > 0 || FAIL(error, "it has no operation under 'paths'");
}
