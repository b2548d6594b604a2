#include "keygate/http/page_links.h"

/* `parameters` is what follows a link's target, up to the next link. */
static bool leads_to_page(struct slice parameters)
{
    static const char *const relations[] = { "rel=\"next\"", "rel=\"prev\"", "rel=\"first\"",
                                             "rel=\"last\"" };
    for (size_t i = 0; i < COUNT_OF(relations); i++) {
        if (slice_find(parameters, slice_of(relations[i])) < parameters.len)
            return true;
    }
    return false;
}

static void write_target(struct slice target, const struct request *request, struct buffer *out)
{
    const char *scheme = request->origin.tls ? "https://" : "http://";
    struct slice query = target, path, authority;
    struct origin linked;
    bool is_rewritten = slice_take_until(&query, '?', &path) && slice_skip(&path, slice_of(scheme)) &&
                        slice_take_until(&path, '/', &authority) &&
                        origin_parse(authority, request->origin.tls, &linked) &&
                        origin_equal(&linked, &request->origin);
    if (is_rewritten)
        buffer_printf(out, "%s%.*s%.*s?%.*s", scheme, SLICE_ARG(authority), SLICE_ARG(request->path),
                      SLICE_ARG(query));
    else
        buffer_add(out, target);
}

void page_links_rewrite(struct slice value, const struct request *request, struct buffer *out)
{
    for (struct slice before, target; slice_take_until(&value, '<', &before);) {
        buffer_add(out, before);
        buffer_add_byte(out, '<');
        if (!slice_take_until(&value, '>', &target))
            break;
        if (leads_to_page(slice_head(value, slice_find(value, SLICE("<")))))
            write_target(target, request, out);
        else
            buffer_add(out, target);
        buffer_add_byte(out, '>');
    }
    buffer_add(out, value);
}
