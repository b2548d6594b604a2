/* The three forms in which a request carries a mail: bare, as an upload's part, or in base64 inside JSON. */
#include "letter.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/media.h"
#include "keygate/inspect/multipart.h"
#include "keygate/inspect/text.h"

enum { MEMBERS_MAX = 10000 };

/* Other APIs have members named `raw` too. */
static bool is_mail(struct slice message)
{
    static const char *const names[] = { "from", "subject", "mime-version", NULL };
    struct slice head = mime_split(message).head;
    for (struct mime_header header; mime_next_header(&head, &header);) {
        if (recipient_kind_of(header.name) < RECIPIENT_KINDS || text_is_among(header.name, names))
            return true;
    }
    return false;
}

static bool take_message(struct envelope *envelope, struct slice written)
{
    bool is_first = !envelope->written.ptr;
    envelope->is_doubtful |= !is_first;
    if (is_first)
        envelope->written = envelope->message = written;
    return is_first;
}

static void consider_raw(struct envelope *envelope, struct slice string, const char *pointer)
{
    if (envelope->written.ptr) {
        envelope->is_doubtful = true;
        return;
    }
    struct buffer digits = { .cap = SIZE_MAX };
    struct slice written = slice_head(slice_from(string, 1), string.len - 2);
    json_unescape(written, &digits);
    bool is_certain = mime_decode_base64(buffer_slice(&digits), &envelope->decoded);
    envelope->decoded.failed |= digits.failed;
    buffer_free(&digits);
    if (!envelope->decoded.failed && is_mail(buffer_slice(&envelope->decoded))) {
        envelope->written = written;
        envelope->message = buffer_slice(&envelope->decoded);
        envelope->pointer = pointer;
        envelope->is_doubtful |= !is_certain;
    } else {
        envelope->is_doubtful = true;
        envelope->decoded.len = 0;
    }
}

static bool key_is(struct slice key, const char *name)
{
    uint32_t c;
    for (; *name; name++) {
        if (!json_take_character(&key, &c) || c > 0x7f || ascii_lower((char)c) != *name)
            return false;
    }
    return key.len == 0;
}

static bool is_of_mail_resource(struct slice key)
{
    static const char *const names[] = { "raw",       "message",  "id",        "threadid",
                                         "thread_id", "labelids", "label_ids", NULL };
    const char *const *name = names;
    while (*name && !key_is(key, *name))
        name++;
    return *name != NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): once, from a draft into its message */
static void search_resource(struct envelope *envelope, struct slice object, bool is_inner)
{
    struct json_cursor cursor = json_enter(object);
    for (struct slice value; cursor.has_keys && json_next(&cursor, &value);) {
        if (++envelope->members_seen > MEMBERS_MAX) {
            envelope->is_doubtful = true;
            return;
        }
        if (key_is(cursor.key, "raw") && json_opens_with(value, '"'))
            consider_raw(envelope, value, is_inner ? "/message/raw" : "/raw");
        else if (key_is(cursor.key, "message") && !is_inner)
            search_resource(envelope, value, true);
        envelope->is_doubtful |= key_is(cursor.key, "payload");
        envelope->has_other_members |= !is_of_mail_resource(cursor.key);
    }
}

static void search_upload(struct envelope *envelope, struct fields fields)
{
    struct multipart upload = multipart_start_any_line_end(fields, envelope->body);
    size_t count = 0;
    for (struct part part; multipart_next_part(&upload, &part); count++) {
        if (count == 0 && media_of(part.fields) == MEDIA_JSON &&
            json_check(part.content, &envelope->resource))
            continue;
        if (!media_is(part.fields, SLICE("message/rfc822")) || !take_message(envelope, part.content))
            envelope->is_doubtful = true;
    }
    search_resource(envelope, envelope->resource, false);
    envelope->boundary = upload.boundary;
    envelope->is_doubtful |= upload.failed || upload.has_encoded_part;
}

bool envelope_open(struct fields fields, struct slice body, struct envelope *envelope)
{
    struct slice root;
    *envelope = (struct envelope){ .body = body, .decoded.cap = SIZE_MAX };
    if (body.len == 0)
        return false;
    if (media_is(fields, SLICE("message/rfc822")))
        take_message(envelope, body);
    else if (media_is(fields, SLICE("multipart/related")))
        search_upload(envelope, fields);
    else if (media_of(fields) == MEDIA_JSON && json_check(body, &root))
        search_resource(envelope, root, false);
    return envelope->written.ptr != NULL;
}

static bool holds_delimiter(struct slice message, struct slice boundary)
{
    for (size_t at; (at = slice_find(message, boundary)) < message.len;) {
        if (slice_ends_with(slice_head(message, at), SLICE("--")))
            return true;
        message = slice_from(message, at + boundary.len);
    }
    return false;
}

bool envelope_write(const struct envelope *envelope, struct slice message, struct buffer *out,
                    struct error *error)
{
    if (slice_equal(message, envelope->message)) {
        buffer_add(out, envelope->body);
        return true;
    }
    if (!envelope->pointer && holds_delimiter(message, envelope->boundary))
        return FAIL(error, "the edited mail holds the boundary of the upload around it");
    size_t start = (size_t)(envelope->written.ptr - envelope->body.ptr);
    buffer_add(out, slice_head(envelope->body, start));
    if (envelope->pointer)
        base64url_encode_padded(message, out);
    else
        buffer_add(out, message);
    buffer_add(out, slice_from(envelope->body, start + envelope->written.len));
    return true;
}

void envelope_free(struct envelope *envelope)
{
    buffer_free(&envelope->decoded);
}
