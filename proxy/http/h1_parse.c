#include "keygate/http/h1.h"

/* The longest request line that can hold a target within the limit. */
enum { REQUEST_LINE_MAX = TARGET_MAX + 64 };

struct refusal h1_scan_head(struct h1_scanner *scanner, struct slice input, size_t *head_len)
{
    *head_len = 0;
    while (scanner->searched < input.len) {
        size_t newline = scanner->searched + slice_find(slice_from(input, scanner->searched), SLICE("\n"));
        if (scanner->lines == 0 && newline > REQUEST_LINE_MAX)
            return REFUSE(TARGET_TOO_LARGE, "the target is over 16 KiB");
        if (newline >= HEAD_MAX)
            return REFUSE(HEAD_TOO_LARGE, "the head is over 64 KiB");
        scanner->searched = size_min(newline + 1, input.len);
        if (newline == input.len)
            break;

        size_t line_len = newline - scanner->line_start;
        if (line_len == 0 || input.ptr[newline - 1] != '\r')
            return REFUSE(BAD_REQUEST, "a line ends with a bare LF");
        if (line_len == 1) {
            *head_len = newline + 1;
            break;
        }
        if (++scanner->lines > 1 + FIELDS_MAX)
            return REFUSE(HEAD_TOO_LARGE, "the head has over 200 fields");
        scanner->line_start = newline + 1;
    }
    return NO_REFUSAL;
}

struct refusal h1_scan_request(struct h1_scanner *scanner, struct slice input, size_t *head_len)
{
    bool had_first_line = scanner->lines > 0;
    struct refusal refusal = h1_scan_head(scanner, input, head_len);
    if (refusal.code || *head_len > 0 || had_first_line || input.len == 0 || input.ptr[0] == '\r')
        return refusal;
    /* An SSH client, say, sends one line and then waits. */
    struct slice line = slice_head(input, slice_find(input, SLICE("\n")));
    bool plausible = is_token(slice_head(input, 1)) &&
                     (scanner->lines == 0 || slice_ends_with(line, SLICE(" HTTP/1.1\r")) ||
                      slice_ends_with(line, SLICE(" HTTP/1.0\r")));
    return plausible ? NO_REFUSAL : REFUSE(BAD_REQUEST, "the first line is not that of an HTTP/1.1 request");
}

/* The scanner has seen to it that each line ends with CRLF. */
static struct slice take_line(struct slice *rest)
{
    struct slice line = slice_next(rest, '\n');
    return slice_head(line, line.len - 1);
}

/* RFC 9112, section 5. A folded line or a space before the colon makes the name no token. */
struct refusal h1_parse_fields(struct slice lines, struct fields *fields)
{
    fields->count = 0;
    for (struct slice line; (line = take_line(&lines)).len > 0;) {
        struct slice name;
        if (!slice_take_until(&line, ':', &name) || !is_token(name))
            return REFUSE(BAD_REQUEST, "a header line is folded or has no valid name");
        if (!is_field_value(line))
            return REFUSE(BAD_REQUEST, "a header holds a control character");
        if (fields->count == FIELDS_MAX)
            return REFUSE(HEAD_TOO_LARGE, "the head has over 200 fields");
        fields->items[fields->count++] = (struct field){ name, slice_trim(line) };
    }
    return NO_REFUSAL;
}

static bool parse_version(struct slice text, bool *http10)
{
    *http10 = slice_equal(text, SLICE("HTTP/1.0"));
    return *http10 || slice_equal(text, SLICE("HTTP/1.1"));
}

/* RFC 9112, section 9.3. */
static bool keeps_alive(struct fields fields, bool http10)
{
    return !fields_list_has(fields, SLICE("connection"), SLICE("close")) &&
           (!http10 || fields_list_has(fields, SLICE("connection"), SLICE("keep-alive")));
}

/* RFC 9112, section 6.3. */
static struct refusal parse_framing(struct fields fields, bool http10, int64_t *length, bool *chunked)
{
    const struct field *declared = fields_find(fields, SLICE("content-length"));
    const struct field *coding = fields_find(fields, SLICE("transfer-encoding"));
    *length = LENGTH_UNKNOWN;
    *chunked = coding != NULL;
    if (fields_count(fields, SLICE("content-length")) + fields_count(fields, SLICE("transfer-encoding")) > 1)
        return REFUSE(BAD_REQUEST, "the body's length is given in more than one way");
    if (coding && (http10 || !slice_equal_nocase(coding->value, SLICE("chunked"))))
        return REFUSE(BAD_REQUEST, "the only transfer coding is chunked, in HTTP/1.1");

    uint64_t number;
    if (declared && !slice_to_number(declared->value, INT64_MAX, &number))
        return REFUSE(BAD_REQUEST, "Content-Length is not a plain number");
    if (declared)
        *length = (int64_t)number;
    return NO_REFUSAL;
}

static struct refusal parse_request(struct slice head, struct h1_request *parsed)
{
    struct request_parts *parts = &parsed->parts;
    struct slice line = take_line(&head), method, target;
    if (!slice_take_until(&line, ' ', &method) || !slice_take_until(&line, ' ', &target) ||
        !parse_version(line, &parsed->http10))
        return REFUSE(BAD_REQUEST, "the first line is not that of an HTTP/1.1 request");
    parts->method = method;
    if (target.len > TARGET_MAX)
        return REFUSE(TARGET_TOO_LARGE, "the target is over 16 KiB");
    parts->target = target;
    parts->host_optional = parsed->http10;

    bool chunked;
    int64_t length;
    struct refusal refusal = h1_parse_fields(head, &parts->fields);
    if (refusal.code || (refusal = parse_framing(parts->fields, parsed->http10, &length, &chunked)).code)
        return refusal;
    parts->length = length == LENGTH_UNKNOWN && !chunked ? 0 : length;
    parsed->keep_alive = keeps_alive(parts->fields, parsed->http10);
    parsed->expects_continue = !parsed->http10 && parts->length != 0 &&
                               fields_list_has(parts->fields, SLICE("expect"), SLICE("100-continue"));
    return NO_REFUSAL;
}

void h1_parse_request(struct slice head, struct h1_request *parsed)
{
    parsed->parts = (struct request_parts){ .fields.items = parsed->storage };
    parsed->http10 = parsed->keep_alive = parsed->expects_continue = false;
    parsed->parts.refusal = parse_request(head, parsed);
}

struct refusal h1_parse_response(struct slice head, bool answers_head, struct h1_response *parsed)
{
    struct response *response = &parsed->response;
    struct slice line = take_line(&head);
    struct slice version = slice_next(&line, ' '), digits = slice_next(&line, ' ');
    bool http10;
    uint64_t status;
    if (!parse_version(version, &http10) || digits.len != 3 || !slice_to_number(digits, 999, &status) ||
        status < 100 || !is_field_value(line))
        return REFUSE(BAD_REQUEST, "the first line is not that of an HTTP/1.1 response");
    *response = (struct response){ .status = (int)status, .reason = line, .fields.items = parsed->storage };

    struct refusal refusal = h1_parse_fields(head, &response->fields);
    if (refusal.code ||
        (refusal = parse_framing(response->fields, http10, &response->length, &parsed->chunked)).code)
        return refusal;

    bool never_has_body = status < 200 || status == 204;
    bool announces_body = parsed->chunked || response->length > 0;
    response->has_body = !never_has_body && !answers_head && status != 304 && response->length != 0;
    bool ends_with_close = response->has_body && !announces_body;
    /* An origin that announces a body where none may be might also send it. */
    parsed->keep_alive = keeps_alive(response->fields, http10) && !ends_with_close &&
                         !(announces_body && (never_has_body || status == 304));
    if (never_has_body)
        response->length = LENGTH_UNKNOWN;
    response->has_body |= status == 101;
    response->is_websocket = fields_list_has(response->fields, SLICE("upgrade"), SLICE("websocket"));
    fields_remove_hop_by_hop(&response->fields);
    return NO_REFUSAL;
}

enum parsed h1_take_request_head(struct slice *input, struct h1_request *parsed)
{
    size_t len = 0;
    if (h1_scan_request(&(struct h1_scanner){ 0 }, *input, &len).code)
        return PARSED_MALFORMED;
    if (len == 0)
        return PARSED_NEEDS_MORE;
    h1_parse_request(slice_head(*input, len), parsed);
    if (parsed->parts.refusal.code)
        return PARSED_MALFORMED;
    *input = slice_from(*input, len);
    return PARSED_DONE;
}

enum parsed h1_take_response_head(struct slice *input, struct h1_response *parsed)
{
    size_t len = 0;
    if (h1_scan_head(&(struct h1_scanner){ 0 }, *input, &len).code)
        return PARSED_MALFORMED;
    if (len == 0)
        return PARSED_NEEDS_MORE;
    if (h1_parse_response(slice_head(*input, len), false, parsed).code)
        return PARSED_MALFORMED;
    *input = slice_from(*input, len);
    return PARSED_DONE;
}
