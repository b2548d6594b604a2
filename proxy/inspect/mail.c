/* Finds the message in a request, and the headers that address it. */
#include "keygate/inspect/mail.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/media.h"
#include "keygate/inspect/multipart.h"

enum { MAIL_HEAD_MAX = 256 * 1024 };

#define NO_MESSAGE \
    OBSTACLE(UNREADABLE, "a rule reads a mail's recipients, and the body is not one whole message")
#define MALFORMED OBSTACLE(UNREADABLE, "the mail's headers are malformed or too long")

const char *recipient_kind_name(enum recipient_kind kind)
{
    static const char *const names[] = { "To", "Cc", "Bcc" };
    return names[kind];
}

enum recipient_kind recipient_kind_of(struct slice header_name)
{
    enum recipient_kind kind = RECIPIENT_TO;
    slice_skip_nocase(&header_name, SLICE("resent-"));
    while (kind < RECIPIENT_KINDS && !slice_equal_nocase(header_name, slice_of(recipient_kind_name(kind))))
        kind++;
    return kind;
}

static bool is_name_character(char c)
{
    return c > ' ' && c < 0x7f;
}

static bool is_line_character(char c)
{
    return (unsigned char)c >= ' ' || c == '\t';
}

/* Takes a header with its folded lines. Every line must end as the first does. */
static bool take_header(struct slice *rest, struct slice line_end, struct slice *header)
{
    *header = *rest;
    do {
        struct slice line = slice_first_line(*rest);
        *rest = slice_from(*rest, line.len);
        if (slice_trim(line).len == 0 || !slice_all(line, is_line_character) ||
            (rest->len > 0 && !slice_skip(rest, line_end)))
            return false;
    } while (rest->len > 0 && ascii_is_one_of(rest->ptr[0], " \t"));
    header->len -= rest->len;
    return true;
}

static struct obstacle read_message(struct slice message, struct operations *operations)
{
    struct slice rest = slice_head(message, MAIL_HEAD_MAX);
    bool has_cr = slice_starts_with(slice_from(rest, slice_first_line(rest).len), SLICE("\r"));
    struct slice line_end = has_cr ? SLICE("\r\n") : SLICE("\n");
    struct obstacle obstacle = NO_OBSTACLE;
    while (!obstacle.kind && rest.len > 0 && !slice_starts_with(rest, line_end)) {
        struct slice header, name;
        if (!take_header(&rest, line_end, &header) || !slice_take_until(&header, ':', &name) ||
            name.len == 0 || !slice_all(name, is_name_character))
            return MALFORMED;
        if (recipient_kind_of(name) != RECIPIENT_KINDS)
            obstacle = mail_read_addresses(header, operations);
    }
    return rest.len == 0 && message.len > MAIL_HEAD_MAX ? MALFORMED : obstacle;
}

/* Either alphabet of base64, as Google's APIs take. Only as much is decoded as can hold the headers. */
static struct obstacle read_encoded(struct slice string, struct operations *operations)
{
    struct buffer text = { .cap = SIZE_MAX }, digits = { 0 }, message = { 0 };
    json_write_meaning(string, &text);
    struct slice written = buffer_slice(&text);
    for (size_t i = 0; i < written.len && digits.len < 2 * MAIL_HEAD_MAX; i++) {
        char c = written.ptr[i];
        if (c != '\r' && c != '\n')
            buffer_add_byte(&digits, (char)(c == '-' ? '+' : c == '_' ? '/' : c));
    }
    struct obstacle obstacle = text.failed || digits.failed || !base64_decode(buffer_slice(&digits), &message)
                                   ? OBSTACLE(UNREADABLE, "the mail under 'raw' is not base64")
                                   : read_message(buffer_slice(&message), operations);
    buffer_free(&text);
    buffer_free(&digits);
    buffer_free(&message);
    return obstacle;
}

/* A message or a draft. Its `payload` would be a second account of the headers. */
static struct obstacle read_resource(struct slice root, size_t *messages, struct operations *operations)
{
    struct slice holders[2] = { root }, raw, payload;
    struct obstacle obstacle = json_member(root, SLICE("message"), &holders[1]) ? NO_OBSTACLE : AMBIGUOUS_KEY;
    for (size_t i = 0; i < COUNT_OF(holders) && !obstacle.kind; i++) {
        if (!json_member(holders[i], SLICE("raw"), &raw) ||
            !json_member(holders[i], SLICE("payload"), &payload))
            return AMBIGUOUS_KEY;
        if (payload.len > 0 || (raw.len > 0 && !json_opens_with(raw, '"')))
            return NO_MESSAGE;
        *messages += raw.len > 0;
        if (raw.len > 0)
            obstacle = read_encoded(raw, operations);
    }
    return obstacle;
}

static struct obstacle read_upload(struct fields fields, struct slice body, size_t *messages,
                                   struct operations *operations)
{
    struct multipart upload = multipart_start_any_line_end(fields, body);
    struct obstacle obstacle = NO_OBSTACLE;
    size_t parts = 0;
    for (struct part part; !obstacle.kind && multipart_next_part(&upload, &part); parts++) {
        struct slice root;
        if (parts == 0 && media_of(part.fields) == MEDIA_JSON) {
            obstacle =
                json_check(part.content, &root) ? read_resource(root, messages, operations) : NO_MESSAGE;
        } else {
            obstacle = media_is(part.fields, SLICE("message/rfc822")) ? read_message(part.content, operations)
                                                                      : NO_MESSAGE;
            ++*messages;
        }
    }
    return upload.failed || upload.has_encoded_part ? NO_MESSAGE : obstacle;
}

struct obstacle mail_read_request(struct inspection *inspection, struct operations *operations)
{
    static const char *const fields_read[] = { "raw", "message", "payload" };
    struct fields fields = inspection->request->fields;
    struct obstacle obstacle = NO_OBSTACLE;
    for (size_t i = 0; i < COUNT_OF(fields_read) && !obstacle.kind; i++)
        obstacle = inspection_check_query(inspection, slice_of(fields_read[i]));

    struct slice body;
    bool is_json = media_of(fields) == MEDIA_JSON, is_upload = media_is(fields, SLICE("multipart/related"));
    if (!obstacle.kind)
        obstacle = is_json
                       ? inspection_json(inspection, &body)
                       : inspection_text(inspection, is_upload || media_is(fields, SLICE("message/rfc822")),
                                         "a rule reads a mail, and the Content-Type is another", &body);
    if (obstacle.kind || body.len == 0)
        return obstacle;
    size_t messages = !is_json && !is_upload;
    obstacle = is_json     ? read_resource(body, &messages, operations)
               : is_upload ? read_upload(fields, body, &messages, operations)
                           : read_message(body, operations);
    return obstacle.kind || messages == 1 ? obstacle : NO_MESSAGE;
}
