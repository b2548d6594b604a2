#include "keygate/inspect/multipart.h"

#include "keygate/http/h1.h"
#include "keygate/inspect/media.h"

struct multipart multipart_start(struct fields request_fields, struct slice body)
{
    const struct field *type = fields_find(request_fields, SLICE("content-type"));
    struct multipart form = { .rest = body };
    slice_skip(&form.rest, SLICE("\r\n"));
    form.failed = !type || !media_parameter(type->value, SLICE("boundary"), &form.boundary) ||
                  form.boundary.len == 0 || !slice_skip(&form.rest, SLICE("--")) ||
                  !slice_skip(&form.rest, form.boundary);
    return form;
}

/* Lax parsers split at any "--boundary", so one that does not start a line is a failure. */
static bool take_part(struct multipart *form, struct slice *part)
{
    struct slice start = form->rest;
    for (;;) {
        form->rest = slice_from(form->rest, slice_find(form->rest, form->boundary));
        *part = slice_head(start, start.len - form->rest.len);
        if (!slice_skip(&form->rest, form->boundary))
            return false;
        if (slice_ends_with(*part, SLICE("--")))
            break;
    }
    if (!slice_ends_with(*part, SLICE("\r\n--")))
        return false;
    part->len -= 4;
    return true;
}

static bool read_part(struct slice part, struct slice *name, struct slice *content)
{
    struct field storage[FIELDS_MAX];
    struct fields fields = { .items = storage };
    size_t head_len;
    if (h1_scan_head(&(struct h1_scanner){ 0 }, part, &head_len).code || head_len == 0 ||
        h1_parse_fields(slice_head(part, head_len), &fields).code ||
        fields_count(fields, SLICE("content-disposition")) != 1)
        return false;
    *content = slice_from(part, head_len);
    return media_parameter(fields_find(fields, SLICE("content-disposition"))->value, SLICE("name"), name);
}

bool multipart_next(struct multipart *form, struct slice *name, struct slice *content)
{
    if (form->failed)
        return false;
    if (slice_starts_with(form->rest, SLICE("--"))) {
        form->failed = slice_find(form->rest, form->boundary) < form->rest.len;
        return false;
    }
    struct slice part;
    form->failed =
        !slice_skip(&form->rest, SLICE("\r\n")) || !take_part(form, &part) || !read_part(part, name, content);
    return !form->failed;
}
