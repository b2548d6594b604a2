#include "keygate/http/path.h"

#include "keygate/base/encoding.h"

enum { DECODING_ROUNDS = 4 };

/* Servers drop ;parameters, and some drop white space, before they look for dots. */
static bool is_dot_segment(struct slice segment)
{
    size_t dots = 0;
    segment = slice_next(&segment, ';');
    for (size_t i = 0; i < segment.len; i++) {
        if (segment.ptr[i] == '.')
            dots++;
        else if ((unsigned char)segment.ptr[i] > ' ')
            return false;
    }
    return dots == 1 || dots == 2;
}

/* Lax UTF-8 decoders read C0 AE, E0 80 AE and F0 80 80 AE as a dot. */
static bool has_overlong_utf8(struct slice path)
{
    for (size_t i = 0; i + 1 < path.len; i++) {
        unsigned char lead = (unsigned char)path.ptr[i], next = (unsigned char)path.ptr[i + 1];
        if (lead == 0xc0 || lead == 0xc1 || ((lead == 0xe0 || lead == 0xf0) && next <= 0x81 && next >= 0x80))
            return true;
    }
    return false;
}

static struct refusal check_text(struct slice path)
{
    if (slice_has(path, '\\') || slice_has(path, '\0'))
        return REFUSE(AMBIGUOUS_PATH, "the path holds a backslash or NUL");
    if (has_overlong_utf8(path))
        return REFUSE(AMBIGUOUS_PATH, "the path holds overlong UTF-8");
    while (path.len > 0) {
        if (is_dot_segment(slice_next(&path, '/')))
            return REFUSE(AMBIGUOUS_PATH, "the path holds a . or .. segment");
    }
    return NO_REFUSAL;
}

static bool escapes_are_whole(struct slice path)
{
    char byte;
    while ((path = slice_from(path, slice_find(path, SLICE("%")))).len > 0) {
        if (!percent_take(&path, &byte))
            return false;
    }
    return true;
}

struct refusal path_check(struct slice path)
{
    struct refusal refusal = check_text(path);
    if (refusal.code || !slice_has(path, '%'))
        return refusal;
    if (!escapes_are_whole(path))
        return REFUSE(AMBIGUOUS_PATH, "the path holds a % that starts no escape");

    /* Each layer of an origin's stack may decode once more. */
    struct buffer rounds[2] = { 0 };
    for (size_t round = 0; !refusal.code; round++) {
        struct buffer *decoded = &rounds[round % 2];
        buffer_truncate(decoded, 0);
        percent_decode(path, decoded);
        if (decoded->failed)
            refusal = OUT_OF_MEMORY;
        else if (decoded->len == path.len)
            break;
        else if (round == DECODING_ROUNDS)
            refusal = REFUSE(AMBIGUOUS_PATH, "the path is escaped too many times over");
        else
            refusal = check_text(path = buffer_slice(decoded));
    }
    buffer_free(&rounds[0]);
    buffer_free(&rounds[1]);
    return refusal;
}

static bool can_stand_raw(char byte)
{
    return percent_is_unreserved(byte) || ascii_is_one_of(byte, "!$&'()*+,;=:@");
}

static char take_byte(struct slice *path, bool *escaped)
{
    char byte = path->ptr[0];
    *escaped = byte == '%' && percent_take(path, &byte);
    if (!*escaped)
        *path = slice_from(*path, 1);
    return byte;
}

unsigned path_ambiguities(struct slice path)
{
    unsigned steps = 0;
    for (char previous = 0; path.len > 0;) {
        bool escaped;
        char byte = take_byte(&path, &escaped);
        if (escaped)
            steps |= byte == '/' ? PATH_SPLIT_ESCAPED : can_stand_raw(byte) ? PATH_DECODE : 0U;
        if (byte == ';')
            steps |= PATH_DROP_PARAMETERS | PATH_MERGE_SLASHES;
        if (byte == '/' && previous == '/')
            steps |= PATH_MERGE_SLASHES;
        previous = byte;
    }
    return steps;
}

static bool is_decoded(char byte, unsigned reading)
{
    if (byte == '/')
        return reading & PATH_SPLIT_ESCAPED;
    return byte != '%' && (!can_stand_raw(byte) || (reading & PATH_DECODE));
}

void path_read(struct slice path, unsigned reading, struct buffer *out)
{
    bool in_parameters = false, after_slash = false;
    while (path.len > 0) {
        bool escaped;
        char byte = take_byte(&path, &escaped);
        escaped = escaped && !is_decoded(byte, reading);

        bool slash = !escaped && byte == '/';
        in_parameters =
            !slash && (in_parameters || (!escaped && byte == ';' && (reading & PATH_DROP_PARAMETERS)));
        if (in_parameters || (slash && after_slash && (reading & PATH_MERGE_SLASHES)))
            continue;
        after_slash = slash;
        if (escaped)
            buffer_printf(out, "%%%02X", (unsigned char)byte);
        else
            buffer_add_byte(out, byte);
    }
}
