/*
 * Operations whose patterns match the same request, as /a/{id} and /a/delete do. Groups are tried from `read`
 * upwards, so the lower one would take it. Paths are compared as a deny rule reads them: in any case, and
 * with or without a final slash.
 */
#include "api.h"

#include "keygate/base/glob.h"

static struct slice trimmed(const char *pattern)
{
    struct slice path = slice_of(pattern);
    return slice_head(path, path.len - slice_ends_with(path, SLICE("/")));
}

/* Only a * matches a *, so this also says whether `wide` matches all that another pattern does. */
static bool matches(const char *wide, const char *path)
{
    return wide && glob_match_path(trimmed(wide), trimmed(path), true);
}

static struct slice after_last_star(struct slice segment)
{
    for (struct slice before; slice_take_until(&segment, '*', &before);)
        continue;
    return segment;
}

/* Each is given with the slash before it. Between two wildcards, any text can be put. */
static bool segments_meet(struct slice one, struct slice other)
{
    if (!slice_has(one, '*') || !slice_has(other, '*'))
        return glob_match_path(one, other, true) || glob_match_path(other, one, true);
    size_t start = size_min(slice_find(one, SLICE("*")), slice_find(other, SLICE("*")));
    return slice_equal_nocase(slice_head(one, start), slice_head(other, start)) &&
           (slice_ends_with_nocase(after_last_star(one), after_last_star(other)) ||
            slice_ends_with_nocase(after_last_star(other), after_last_star(one)));
}

static struct slice take_segment(struct slice *rest)
{
    struct slice segment = slice_head(*rest, 1 + slice_find(slice_from(*rest, 1), SLICE("/")));
    *rest = slice_from(*rest, segment.len);
    return segment;
}

/* They have the same depth. */
static bool patterns_meet(const char *one, const char *other)
{
    struct slice a = trimmed(one), b = trimmed(other);
    while (other && a.len > 0) {
        if (!segments_meet(take_segment(&a), take_segment(&b)))
            return false;
    }
    return other != NULL;
}

/* Servers run a GET's code for a HEAD. */
static const char *handler_of(const struct operation *operation)
{
    return strcmp(operation->method, "HEAD") == 0 ? "GET" : operation->method;
}

static bool are_rivals(const struct operation *one, const struct operation *other)
{
    return one->depth == other->depth && one != other && one->authority && other->authority &&
           strcmp(handler_of(one), handler_of(other)) == 0 && strcmp(one->authority, other->authority) == 0;
}

static bool covers(const struct operation *wide, const char *path)
{
    return matches(wide->pattern, path) || matches(wide->with_format, path);
}

/* OpenAPI gives a request to the more concrete path, so a narrower operation takes nothing from a wider. */
static bool takes_from(const struct operation *low, const struct operation *high)
{
    if (!are_rivals(low, high) || (!high->handles_keys && high->effect <= low->effect))
        return false;
    if (!high->is_odd && matches(high->pattern, low->pattern) && !matches(low->pattern, high->pattern))
        return false;
    return patterns_meet(low->pattern, high->pattern) || patterns_meet(low->pattern, high->with_format);
}

/* A write is raised, which keeps both. A read is needed too often for that, so the other is denied. */
static enum effect settle(struct api *api, const struct operation *low)
{
    enum effect effect = low->effect;
    for (size_t i = 0; i < api->operations.count; i++) {
        struct operation *high = &api->operations.items[i];
        if (!takes_from(low, high))
            continue;
        bool is_same_path = !high->is_odd && matches(high->pattern, low->pattern);
        if (high->handles_keys || (low->effect == EFFECT_READ && !is_same_path))
            high->is_guarded = true;
        else if (high->effect > effect)
            effect = high->effect;
    }
    return effect;
}

static bool is_denied(const struct api *api, const struct operation *operation)
{
    for (size_t i = 0; i < api->operations.count; i++) {
        const struct operation *other = &api->operations.items[i];
        if (other->is_guarded && are_rivals(operation, other) && covers(other, operation->pattern))
            return true;
    }
    return false;
}

void api_settle_overlaps(struct api *api)
{
    for (bool has_raised = true; has_raised;) {
        has_raised = false;
        for (size_t i = 0; i < api->operations.count; i++) {
            struct operation *operation = &api->operations.items[i];
            enum effect effect = operation->left_out ? operation->effect : settle(api, operation);
            has_raised |= effect != operation->effect;
            operation->effect = effect;
        }
    }
    for (size_t i = 0; i < api->operations.count; i++) {
        struct operation *operation = &api->operations.items[i];
        if (!operation->left_out && operation->is_guarded)
            operation->left_out = "it is no read, but the wildcard of a read matches it";
        else if (!operation->left_out && is_denied(api, operation))
            operation->left_out = "the guard against another operation matches it";
    }
}

static bool is_anothers(const struct api *api, const struct operation *operation, const char *path)
{
    for (size_t i = 0; i < api->operations.count; i++) {
        const struct operation *other = &api->operations.items[i];
        if (are_rivals(operation, other) && covers(other, path) && !covers(other, operation->pattern))
            return true;
    }
    return false;
}

bool api_sample_path(const struct api *api, const struct operation *operation, struct buffer *out)
{
    static const char *const values[] = { "x1", "7", "z-z" };
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        buffer_truncate(out, 0);
        struct slice rest = slice_of(operation->pattern), before;
        while (slice_take_until(&rest, '*', &before))
            buffer_printf(out, "%.*s%s", SLICE_ARG(before), values[i]);
        buffer_add(out, rest);
        if (!is_anothers(api, operation, buffer_string(out)))
            return true;
    }
    return false;
}
