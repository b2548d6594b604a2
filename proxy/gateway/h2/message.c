#include "message.h"

enum {
    HAS_METHOD = 1 << 0,
    HAS_SCHEME = 1 << 1,
    HAS_AUTHORITY = 1 << 2,
    HAS_PATH = 1 << 3,
    HAS_STATUS = 1 << 4,
    HAS_HOST = 1 << 5,
    HAS_LENGTH = 1 << 6,
    HAS_REGULAR_FIELD = 1 << 7,
    METHOD_IS_CONNECT = 1 << 8,
    METHOD_IS_OPTIONS = 1 << 9,
    SCHEME_IS_HTTP = 1 << 10, /* or https */
    PATH_IS_ROOTED = 1 << 11,
    PATH_IS_ASTERISK = 1 << 12,
};

static bool has(const struct h2_message *message, unsigned any_of)
{
    return (message->seen & any_of) != 0;
}

static void note_if(struct h2_message *message, unsigned fact, bool holds)
{
    if (holds)
        message->seen |= fact;
}

/* Notes a field that may come only once, and may not be empty. */
static bool add_single(struct h2_message *message, unsigned kind, struct slice value)
{
    bool is_first = !has(message, kind);
    message->seen |= kind;
    return is_first && value.len > 0;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool is_not_capital(char c)
{
    return c < 'A' || c > 'Z';
}

/* RFC 3986, section 3.1. */
static bool is_scheme_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "+-.");
}

/* RFC 3986, section 3.2. */
static bool is_authority_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, ".-:_~%!$&'()*+,;=@[]");
}

/* Section 8.2.1. */
static bool is_value(struct slice value)
{
    if (value.len == 0)
        return true;
    return is_field_value(value) && !is_blank(value.ptr[0]) && !is_blank(value.ptr[value.len - 1]);
}

/* Section 8.3.1. */
static bool add_request_pseudo_field(struct h2_message *message, struct slice name, struct slice value)
{
    if (slice_equal(name, SLICE(":method"))) {
        note_if(message, METHOD_IS_CONNECT, slice_equal(value, SLICE("CONNECT")));
        note_if(message, METHOD_IS_OPTIONS, slice_equal(value, SLICE("OPTIONS")));
        return add_single(message, HAS_METHOD, value) && is_token(value);
    }
    if (slice_equal(name, SLICE(":scheme"))) {
        note_if(message, SCHEME_IS_HTTP,
                slice_equal_nocase(value, SLICE("https")) || slice_equal_nocase(value, SLICE("http")));
        return add_single(message, HAS_SCHEME, value) && ascii_is_letter(value.ptr[0]) &&
               slice_all(value, is_scheme_character);
    }
    if (slice_equal(name, SLICE(":path"))) {
        note_if(message, PATH_IS_ROOTED, slice_starts_with(value, SLICE("/")));
        note_if(message, PATH_IS_ASTERISK, slice_equal(value, SLICE("*")));
        return add_single(message, HAS_PATH, value) && !memchr(value.ptr, ' ', value.len) &&
               !memchr(value.ptr, '\t', value.len);
    }
    return slice_equal(name, SLICE(":authority")) && add_single(message, HAS_AUTHORITY, value) &&
           slice_all(value, is_authority_character);
}

/* Sections 8.3.2 and 8.6. */
static bool add_response_pseudo_field(struct h2_message *message, struct slice name, struct slice value)
{
    uint64_t status;
    if (!slice_equal(name, SLICE(":status")) || !add_single(message, HAS_STATUS, value))
        return false;
    if (value.len != 3 || !slice_to_number(value, 999, &status))
        return false;
    message->status = (int)status;
    return status >= 100 && status != 101;
}

/* RFC 9110, section 8.6. A 204 should have no length, but common servers give it one of 0. */
static bool add_length(struct h2_message *message, struct slice value)
{
    if (message->status / 100 == 1)
        return false;
    if (message->status == 204 && !slice_equal(value, SLICE("0")))
        return false;
    return add_single(message, HAS_LENGTH, value) && slice_to_number(value, INT64_MAX, &message->length);
}

/* Section 8.2.2. */
static bool is_connection_specific(struct slice name, struct slice value)
{
    if (slice_equal(name, SLICE("te")))
        return !slice_equal_nocase(value, SLICE("trailers"));
    return slice_equal(name, SLICE("connection")) || slice_equal(name, SLICE("keep-alive")) ||
           slice_equal(name, SLICE("proxy-connection")) || slice_equal(name, SLICE("transfer-encoding")) ||
           slice_equal(name, SLICE("upgrade"));
}

bool h2_message_add_field(struct h2_message *message, struct slice name, struct slice value)
{
    if (!is_value(value))
        return false;
    if (slice_starts_with(name, SLICE(":"))) {
        if (message->in_body || has(message, HAS_REGULAR_FIELD))
            return false;
        return message->is_request ? add_request_pseudo_field(message, name, value)
                                   : add_response_pseudo_field(message, name, value);
    }
    message->seen |= HAS_REGULAR_FIELD;
    if (!is_token(name) || !slice_all(name, is_not_capital))
        return false;
    if (slice_equal(name, SLICE("content-length")))
        return add_length(message, value);
    if (message->is_request && slice_equal(name, SLICE("host")))
        return add_single(message, HAS_HOST, value) && slice_all(value, is_authority_character);
    return !is_connection_specific(name, value);
}

/* Sections 8.3.1 and 8.5. */
static bool is_whole_request_head(const struct h2_message *message)
{
    if (has(message, METHOD_IS_CONNECT))
        return has(message, HAS_AUTHORITY) && !has(message, HAS_SCHEME | HAS_PATH);
    if (!has(message, HAS_METHOD) || !has(message, HAS_SCHEME) || !has(message, HAS_PATH))
        return false;
    if (!has(message, HAS_AUTHORITY | HAS_HOST))
        return false;
    if (has(message, PATH_IS_ASTERISK) && has(message, METHOD_IS_OPTIONS))
        return true;
    return has(message, PATH_IS_ROOTED) || !has(message, SCHEME_IS_HTTP);
}

static bool end_response_head(struct h2_message *message)
{
    if (!has(message, HAS_STATUS))
        return false;
    if (message->status < 200) {
        *message = (struct h2_message){ .answers_head = message->answers_head };
        return true;
    }
    message->in_body = true;
    if (message->answers_head || message->status == 204 || message->status == 304) {
        message->seen |= HAS_LENGTH;
        message->length = 0;
    }
    return true;
}

/* Section 8.1. */
bool h2_message_end_block(struct h2_message *message, bool ends_stream)
{
    if (message->in_body)
        return ends_stream;
    if (!message->is_request)
        return end_response_head(message);
    message->in_body = true;
    return is_whole_request_head(message);
}

/* Section 8.1.1. */
bool h2_message_may_grow_to(const struct h2_message *message, uint64_t length)
{
    return message->in_body && (!has(message, HAS_LENGTH) || length <= message->length);
}

bool h2_message_may_end_at(const struct h2_message *message, uint64_t length)
{
    return message->in_body && (!has(message, HAS_LENGTH) || length == message->length);
}
