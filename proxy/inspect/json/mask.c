#include "keygate/inspect/json_mask.h"

#include "keygate/base/encoding.h"

enum { DEPTH_TRACKED = 64, ESCAPE_STARTED = 5, NO_CHARACTER = -1 };

static bool is_name_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "_-.$@");
}

bool json_mask_name_is_valid(struct slice name)
{
    bool has_parameter = slice_has(name, '?');
    struct slice parameter = name, member = slice_next(&parameter, '?');
    return name.len <= MASK_NAME_MAX && member.len > 0 && slice_all(member, is_name_character) &&
           has_parameter == (parameter.len > 0) && slice_all(parameter, is_name_character);
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/* With an empty `parameter`, whether the whole value is masked; with NULL, whether any of it is. */
static bool is_listed(struct slice names, struct slice member, const struct slice *parameter)
{
    while (names.len > 0) {
        struct slice listed = slice_next(&names, '\n');
        if (slice_equal(slice_next(&listed, '?'), member) && (!parameter || slice_equal(listed, *parameter)))
            return true;
    }
    return false;
}

/* Takes one byte of a string, and gives the character that it completes. Any beyond ASCII may come as 0. */
static int decode(struct json_mask *mask, char c)
{
    if (mask->escape_left == 0 && c != '\\')
        return (unsigned char)c;
    if (mask->escape_left == 0) {
        mask->escape_left = ESCAPE_STARTED;
        mask->escape_code = 0;
        return NO_CHARACTER;
    }
    if (mask->escape_left == ESCAPE_STARTED ? c != 'u' : !ascii_is_hex(c)) {
        mask->escape_left = 0;
        return 0;
    }
    if (mask->escape_left-- < ESCAPE_STARTED)
        mask->escape_code = mask->escape_code << 4 | (uint32_t)hex_digit_value(c);
    if (mask->escape_left > 0)
        return NO_CHARACTER;
    return mask->escape_code < 0x80 ? (int)mask->escape_code : 0;
}

static bool is_bare_quote(struct json_mask *mask, char c)
{
    if (c != '"' || mask->escape_left == ESCAPE_STARTED)
        return false;
    mask->escape_left = 0;
    return true;
}

static void remember(struct json_mask *mask, int character)
{
    if (character != NO_CHARACTER && mask->recent_len < sizeof mask->recent)
        mask->recent[mask->recent_len++] = (char)character;
}

static struct slice recent(const struct json_mask *mask)
{
    return (struct slice){ mask->recent, mask->recent_len };
}

/* Every quote is tried as the end of a name, so no earlier text can put the search out of step. */
static void seek(struct json_mask *mask, char c)
{
    mask->state = MASK_SEEKING;
    if (!is_bare_quote(mask, c)) {
        remember(mask, decode(mask, c));
        return;
    }
    if (mask->recent_len > 0 && is_name_character(mask->recent[0]) &&
        is_listed(mask->names, recent(mask), NULL)) {
        memcpy(mask->name, mask->recent, mask->recent_len);
        mask->name_len = mask->recent_len;
        mask->state = MASK_AFTER_NAME;
    }
    mask->recent_len = 0;
}

static char pass_url(struct json_mask *mask, char c)
{
    if (is_bare_quote(mask, c)) {
        mask->state = MASK_SEEKING;
        mask->recent_len = 0;
        return c;
    }
    /* An escape is overwritten before it is known to be an &, so after one the rest of the URL goes too. */
    if (mask->hides && (c != '&' || mask->escape_left > 0)) {
        decode(mask, c);
        return '*';
    }
    int character = decode(mask, c);
    struct slice parameter = recent(mask);
    mask->hides = character == '=' && parameter.len > 0 &&
                  is_listed(mask->names, (struct slice){ mask->name, mask->name_len }, &parameter);
    if (character == '?' || character == '&')
        mask->recent_len = 0;
    else
        remember(mask, character);
    return c;
}

static char pass_string(struct json_mask *mask, char c)
{
    if (!is_bare_quote(mask, c)) {
        decode(mask, c);
        return (char)(mask->in_key ? c : '*');
    }
    mask->in_string = false;
    if (mask->depth == 0)
        mask->state = MASK_SEEKING;
    return c;
}

/* Past DEPTH_TRACKED, keys are masked like values. */
static bool is_in_object(const struct json_mask *mask)
{
    return mask->depth > 0 && mask->depth <= DEPTH_TRACKED && (mask->objects >> (mask->depth - 1) & 1);
}

/* Within the value, strings become asterisks, and numbers 0. Keys, true, false and null stay. */
static char pass_value(struct json_mask *mask, char c)
{
    if (mask->in_string)
        return pass_string(mask, c);
    if (mask->in_number && (ascii_is_digit(c) || ascii_is_one_of(c, "+-.eE")))
        return ' ';
    mask->in_number = ascii_is_digit(c) || c == '-';
    if (mask->in_number)
        return '0';
    if (c == '"') {
        mask->in_string = true;
    } else if (c == '{' || c == '[') {
        uint64_t bit = mask->depth < DEPTH_TRACKED ? UINT64_C(1) << mask->depth : 0;
        mask->objects = c == '{' ? mask->objects | bit : mask->objects & ~bit;
        mask->depth++;
        mask->in_key = is_in_object(mask);
    } else if (mask->depth > 0 && (c == ',' || c == ':')) {
        mask->in_key = c == ',' && is_in_object(mask);
    } else if (mask->depth > 0 && (c == '}' || c == ']')) {
        mask->depth--;
    }
    if (mask->depth == 0 && !mask->in_string)
        mask->state = MASK_SEEKING;
    return c;
}

static char start_value(struct json_mask *mask, char c)
{
    mask->in_key = mask->in_number = mask->hides = false;
    if (is_listed(mask->names, (struct slice){ mask->name, mask->name_len }, &SLICE(""))) {
        mask->state = MASK_IN_VALUE;
        return pass_value(mask, c);
    }
    mask->state = c == '"' ? MASK_IN_URL : MASK_SEEKING;
    return c;
}

static char pass_byte(struct json_mask *mask, char c)
{
    switch (mask->state) {
    case MASK_SEEKING:
        seek(mask, c);
        return c;
    case MASK_AFTER_NAME:
        if (c == ':')
            mask->state = MASK_BEFORE_VALUE;
        else if (!is_blank(c))
            seek(mask, c);
        return c;
    case MASK_BEFORE_VALUE:
        return (char)(is_blank(c) ? c : start_value(mask, c));
    case MASK_IN_VALUE:
        return pass_value(mask, c);
    case MASK_IN_URL:
        return pass_url(mask, c);
    }
    return c;
}

void json_mask_pass(struct json_mask *mask, char *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++)
        bytes[i] = pass_byte(mask, bytes[i]);
}
