#include "keygate/keys/frame.h"

#include "keygate/base/encoding.h"

enum { SCHEME_MAX = 24, KEY_LIKE_RUN = 16 };

/* Narrower than a token, so that somebody else's key cannot pose as the scheme. */
static bool is_scheme_character(char c)
{
    return ascii_is_letter(c) || c == '-' || c == '_';
}

static bool take_scheme(struct slice *value, struct frame *frame)
{
    struct slice rest = *value, word;
    if (!slice_take_until(&rest, ' ', &word) || word.len == 0 || word.len > SCHEME_MAX ||
        !slice_all(word, is_scheme_character))
        return false;
    while (slice_skip(&rest, SLICE(" ")))
        continue;
    frame->scheme = slice_head(*value, value->len - rest.len);
    frame->basic = slice_equal_nocase(word, SLICE("basic"));
    *value = rest;
    return true;
}

/* With any of these, some server would read the value as more than a user and a password. */
static bool is_login_character(char c)
{
    return c > ' ' && !ascii_is_one_of(c, "\",;=");
}

/* `key` is a part of `text`. */
static struct framing frame_around(struct frame frame, struct slice text, struct slice key)
{
    frame.before = slice_head(text, (size_t)(key.ptr - text.ptr));
    frame.after = slice_from(text, frame.before.len + key.len);
    return (struct framing){ frame, key };
}

static size_t read_login(struct frame frame, struct slice login, struct framing framings[2])
{
    struct slice password = login, user = slice_next(&password, ':');
    framings[0] = frame_around(frame, login, user);
    framings[1] = frame_around(frame, login, password);
    return 2;
}

static bool is_name_character(char c)
{
    return ascii_is_alnum(c) || c == '-' || c == '_';
}

/* Takes `name=value` or `name="value"`, and the comma after it. */
static bool take_parameter(struct slice *rest, struct slice *value)
{
    if (slice_take_while(rest, is_name_character).len == 0 || !slice_skip(rest, SLICE("=")))
        return false;
    if (!slice_skip(rest, SLICE("\"")))
        *value = slice_take_while(rest, is_login_character);
    else if (!slice_take_until(rest, '"', value) || slice_has(*value, '\\'))
        return false;
    *rest = slice_trim(*rest);
    bool has_ended = rest->len == 0 || slice_skip(rest, SLICE(","));
    *rest = slice_trim(*rest);
    return has_ended;
}

/* Of a longer list, only the first few can be the key. */
static size_t read_parameters(struct frame frame, struct slice list,
                              struct framing framings[FRAMINGS_MAX - 1])
{
    size_t count = 0;
    for (struct slice rest = list, value; rest.len > 0;) {
        if (!take_parameter(&rest, &value))
            return 0;
        if (count < FRAMINGS_MAX - 1)
            framings[count++] = frame_around(frame, list, value);
    }
    return count;
}

static size_t read_plain(struct frame frame, struct slice value, struct framing framings[FRAMINGS_MAX - 1])
{
    if (slice_has(value, '='))
        return read_parameters(frame, value, framings);
    return slice_has(value, ':') && slice_all(value, is_login_character) ? read_login(frame, value, framings)
                                                                         : 0;
}

size_t frame_read(struct slice value, struct buffer *scratch, struct framing framings[FRAMINGS_MAX])
{
    struct frame frame = { 0 };
    take_scheme(&value, &frame);
    framings[0] = (struct framing){ { .scheme = frame.scheme }, value };

    buffer_truncate(scratch, 0);
    if (frame.basic)
        return base64_decode(value, scratch) ? 1 + read_login(frame, buffer_slice(scratch), &framings[1]) : 1;
    return 1 + read_plain(frame, value, &framings[1]);
}

static bool frames_parameter(const struct frame *frame)
{
    return !frame->basic &&
           (slice_ends_with(frame->before, SLICE("=")) || slice_ends_with(frame->before, SLICE("=\"")));
}

bool frame_parse_template(struct slice text, struct frame *frame)
{
    struct framing framings[FRAMINGS_MAX];
    size_t at = slice_find(text, SLICE("{}"));
    if (at == text.len || slice_has(slice_from(text, at + 2), '{'))
        return false;
    *frame = (struct frame){ 0 };
    take_scheme(&text, frame);
    framings[0] = (struct framing){ { .scheme = frame->scheme },
                                    text }; /* in "Basic {}" the key is the encoded login */
    size_t count =
        1 + (frame->basic ? read_login(*frame, text, &framings[1]) : read_plain(*frame, text, &framings[1]));
    for (size_t i = 0; i < count; i++) {
        *frame = framings[i].frame;
        if (slice_equal(framings[i].key, SLICE("{}")))
            return true;
    }
    return false;
}

static bool has_key_like_run(struct slice text, size_t *total)
{
    size_t run = 0;
    for (size_t i = 0; i < text.len && run < KEY_LIKE_RUN; i++) {
        run = ascii_is_alnum(text.ptr[i]) ? run + 1 : 0;
        *total += ascii_is_alnum(text.ptr[i]);
    }
    return run == KEY_LIKE_RUN;
}

/* A mail address does not count. Some servers part a list even inside quotes, so those end a word too. */
static bool has_long_word(struct slice parameters)
{
    for (; parameters.len > 0; parameters = slice_from(parameters, 1)) {
        struct slice word = slice_take_while(&parameters, is_login_character);
        if (word.len >= KEY_LIKE_RUN && !slice_has(word, '@'))
            return true;
    }
    return false;
}

bool frame_hides_key(const struct frame *frame)
{
    /* A server reads the parameter that it knows and ignores the placeholder's, so one whole key is enough.
     */
    if (frames_parameter(frame) && (has_long_word(frame->before) || has_long_word(frame->after)))
        return true;
    if (slice_ends_with(frame->before, SLICE(":")) && slice_has(frame->before, '@'))
        return false;
    size_t total = 0;
    if (has_key_like_run(frame->before, &total) || has_key_like_run(frame->after, &total))
        return true;
    return total >= (frame->before.len > 0 ? 2 : 1) * (size_t)KEY_LIKE_RUN;
}

void frame_write(const struct frame *frame, struct slice key, struct buffer *out)
{
    buffer_add(out, frame->scheme);
    if (!frame->basic) {
        buffer_add(out, frame->before);
        buffer_add(out, key);
        buffer_add(out, frame->after);
        return;
    }
    struct buffer login = { .sensitive = true };
    buffer_add(&login, frame->before);
    buffer_add(&login, key);
    buffer_add(&login, frame->after);
    base64_encode(buffer_slice(&login), out);
    out->failed |= login.failed;
    buffer_free(&login);
}
