#include "keygate/http/packed_request.h"

#include "keygate/base/wipe.h"
#include "keygate/http/h1.h"

#include <stdlib.h>

void packed_request_write(const struct request *request, struct slice body, struct buffer *out)
{
    struct request framed = *request;
    framed.declares_length |= request->length != 0;
    framed.length = (int64_t)body.len;
    origin_write(&request->origin, out);
    buffer_add_byte(out, '\n');
    h1_write_request(&framed, out);
    buffer_add(out, body);
}

static struct request *unless_refused(struct request *request)
{
    if (request && !request->refusal.code)
        return request;
    free(request);
    return NULL;
}

struct request *packed_request_read(struct slice packed_request, struct slice *body)
{
    struct slice authority = slice_next(&packed_request, '\n');
    struct origin origin;
    struct h1_request parsed;
    size_t len;
    bool tls;
    if (!scheme_take(&authority, &tls) || !origin_parse(authority, tls, &origin) ||
        h1_scan_head(&(struct h1_scanner){ 0 }, packed_request, &len).code || len == 0)
        return NULL;
    h1_parse_request(slice_head(packed_request, len), &parsed);
    *body = slice_from(packed_request, len);
    return parsed.parts.length == (int64_t)body->len ? unless_refused(request_new(&parsed.parts, &origin))
                                                     : NULL;
}

bool packed_request_write_own(const char *method, struct slice url, struct fields fields, struct slice body,
                              struct buffer *out)
{
    struct field all[9] = { { SLICE("User-Agent"), SLICE("keygate/" KEYGATE_VERSION) } };
    size_t count = 1;
    for (; count <= fields.count && count < COUNT_OF(all); count++)
        all[count] = fields.items[count - 1];
    struct request_parts parts = { .method = slice_of(method),
                                   .target = url,
                                   .fields = { all, count },
                                   .length = LENGTH_UNKNOWN,
                                   .host_optional = true };
    struct request *request = url.len <= TARGET_MAX ? unless_refused(request_new(&parts, NULL)) : NULL;
    if (!request)
        return false;
    packed_request_write(request, body, out);
    wiping_free(request);
    return !out->failed;
}

bool packed_request_can_address(struct slice url)
{
    struct buffer trial = { .sensitive = true };
    bool can = packed_request_write_own("POST", url, (struct fields){ 0 }, SLICE(""), &trial);
    buffer_free(&trial);
    return can;
}
