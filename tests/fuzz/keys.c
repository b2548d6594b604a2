/* A digit that chooses one of the checks below, then its input. */
#include "keys.h"

#include "keygate/audit/chain.h"
#include "keygate/audit/line.h"
#include "keygate/http/packed_request.h"

struct identity made_up_identity(void)
{
    return identity_from_seed(&(struct digest){ "a made-up seed" });
}

static void check_packed_request(struct slice input)
{
    struct buffer *written = scratch(), *again = scratch();
    struct slice body, same_body;
    struct request *request = packed_request_read(input, &body);
    if (!request)
        return;
    packed_request_write(kept(request), body, written);
    if (request->fields.count + 4 > FIELDS_MAX)
        return; /* Host and the framing may take it past the limit */
    struct request *same = kept(packed_request_read(exact(buffer_slice(written)), &same_body));
    HOLDS(origin_equal(&request->origin, &same->origin));
    SAME(same_body, body);
    packed_request_write(same, same_body, again);
    SAME(buffer_slice(again), buffer_slice(written));
}

static void check_audit_line(struct slice input)
{
    static const struct digest key = { "a made-up key" };
    struct chained chained;
    if (chain_parse(input, &chained))
        chain_is_authentic(&key, input);

    struct buffer *out = scratch();
    struct checkpoint head = { input.len, "0123456789abcdef0123456789abcdef" }, before = head;
    bool opens_file = input.len % 2;
    audit_line_begin(out, "2030-01-02T03:04:05.678Z", "request");
    audit_line_slice(out, "path", input);
    audit_line_item(out, "operations", 0, input);
    audit_line_item(out, "operations", 1, slice_from(input, input.len / 2));
    struct hmac_key prepared;
    hmac_key_prepare(&prepared, &key);
    chain_append(&prepared, &head, opens_file, 0, out);
    struct slice line = slice_head(buffer_slice(out), out->len - 1);
    HOLDS(slice_first_line(line).len == line.len && chain_parse(line, &chained));
    HOLDS(chain_is_authentic(&key, line) && chain_follows(&chained, &before) &&
          chained.opens_file == opens_file);

    json_t *read = json_loadb(line.ptr, line.len, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    HOLDS(json_array_size(json_object_get(read, "operations")) == 2);
    if (utf8_is_valid(input))
        SAME(slice_at(read, "path"), input);
    json_decref(read);

    out->data[out->start + input.len % line.len] ^= 1;
    HOLDS(!chain_parse(line, &chained) || !chain_is_authentic(&key, line));
}

void fuzz_keys(struct slice input)
{
    static void (*const checks[])(struct slice) = { check_swap,         check_frames,  check_sigv4,
                                                    check_token_answer, check_capture, check_packed_request,
                                                    check_audit_line };
    unsigned which = (take_byte(&input) - '0') % COUNT_OF(checks);
    checks[which](input);
}
