#include "message_ends.h"

#include "keygate/base/encoding.h"

enum {
    AWS_MESSAGE_MIN = 16,
    AWS_MESSAGE_MAX = 32 * 1024 * 1024,
    ENVELOPE_LEN = 5, /* a byte of flags and four of length, in Connect */
    CONNECT_FLAGS = 0x03,
    PACKET_HEADER_LEN = 4,
};

struct message_format {
    const char *type; /* what the Content-Type starts with */
    size_t header_len;
    /* The length of the message with this header, the header included. 0 if it is no such header. */
    uint64_t (*length_of)(struct slice header);
};

static uint64_t length_of_aws_event(struct slice header)
{
    uint64_t len;
    if (!slice_take_number(&header, 4, &len))
        return 0;
    return len >= AWS_MESSAGE_MIN && len <= AWS_MESSAGE_MAX ? len : 0;
}

static uint64_t length_of_connect_message(struct slice header)
{
    uint64_t envelope;
    if (!slice_take_number(&header, ENVELOPE_LEN, &envelope) || envelope >> 32 > CONNECT_FLAGS)
        return 0;
    return ENVELOPE_LEN + (envelope & UINT32_MAX);
}

/* Lengths under that of the header mark the ends of sections. */
static uint64_t length_of_git_packet(struct slice header)
{
    uint64_t len;
    if (!hex_to_number(header, &len))
        return 0;
    return len < PACKET_HEADER_LEN ? PACKET_HEADER_LEN : len;
}

static const struct message_format formats[] = {
    { "application/vnd.amazon.eventstream", 4, length_of_aws_event },
    { "application/connect+", ENVELOPE_LEN, length_of_connect_message },
    { "application/x-git-upload-pack-", PACKET_HEADER_LEN, length_of_git_packet },
    { "application/x-git-receive-pack-", PACKET_HEADER_LEN, length_of_git_packet },
};

struct message_ends message_ends_start(struct fields fields)
{
    const struct field *field = fields_find(fields, SLICE("content-type"));
    for (size_t i = 0; field && i < COUNT_OF(formats); i++) {
        struct slice type = field->value;
        if (slice_skip_nocase(&type, slice_of(formats[i].type)))
            return (struct message_ends){ .format = &formats[i] };
    }
    return (struct message_ends){ 0 };
}

/* True once the whole header has come, and is sound. */
static bool take_header(struct message_ends *ends, struct slice *rest)
{
    size_t wanted = ends->format->header_len;
    struct slice part = slice_head(*rest, wanted - ends->header_len);
    memcpy(ends->header + ends->header_len, part.ptr, part.len);
    ends->header_len += part.len;
    *rest = slice_from(*rest, part.len);
    if (ends->header_len < wanted)
        return false;
    uint64_t len = ends->format->length_of((struct slice){ ends->header, wanted });
    if (len == 0) {
        explicit_bzero(ends, sizeof *ends);
        return false;
    }
    ends->header_len = 0;
    ends->left = len - wanted;
    return true;
}

size_t message_ends_pass(struct message_ends *ends, struct slice bytes)
{
    size_t after_end = SIZE_MAX;
    while (ends->format && bytes.len > 0) {
        if (ends->left == 0 && !take_header(ends, &bytes))
            break;
        size_t taken = size_min(bytes.len, ends->left);
        bytes = slice_from(bytes, taken);
        ends->left -= taken;
        if (ends->left == 0)
            after_end = bytes.len;
    }
    return after_end;
}
