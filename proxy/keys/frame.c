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

size_t frame_read(struct slice value, struct buffer *scratch, struct framing framings[FRAMINGS_MAX])
{
    struct frame frame = { 0 };
    take_scheme(&value, &frame);
    framings[0] = (struct framing){ { .scheme = frame.scheme }, value };

    buffer_truncate(scratch, 0);
    if (!frame.basic || !base64_decode(value, scratch))
        return 1;
    struct slice login = buffer_slice(scratch), password = login;
    struct slice user = slice_next(&password, ':');
    framings[1] = (struct framing){ frame, user };
    framings[1].frame.after = slice_from(login, user.len);
    framings[2] = (struct framing){ frame, password };
    framings[2].frame.before = slice_head(login, user.len + 1);
    return 3;
}

bool frame_parse_template(struct slice text, struct frame *frame)
{
    *frame = (struct frame){ 0 };
    take_scheme(&text, frame);
    size_t at = slice_find(text, SLICE("{}"));
    if (at == text.len)
        return false;
    frame->before = slice_head(text, at);
    frame->after = slice_from(text, at + 2);
    if (frame->before.len == 0 && frame->after.len == 0) {
        frame->basic = false; /* in "Basic {}" the key is the encoded login itself */
        return true;
    }
    bool as_password =
        frame->after.len == 0 && slice_find(frame->before, SLICE(":")) + 1 == frame->before.len;
    bool as_user = frame->before.len == 0 && frame->after.ptr[0] == ':' && !slice_has(frame->after, '{');
    return frame->basic && (as_password || as_user);
}

bool frame_hides_key(const struct frame *frame)
{
    struct slice other = frame->before.len > 0 ? frame->before : frame->after;
    if (frame->before.len > 0 && slice_has(other, '@'))
        return false;
    size_t run = 0, total = 0;
    for (size_t i = 0; i < other.len && run < KEY_LIKE_RUN; i++) {
        run = ascii_is_alnum(other.ptr[i]) ? run + 1 : 0;
        total += ascii_is_alnum(other.ptr[i]);
    }
    return run == KEY_LIKE_RUN || total >= (frame->before.len > 0 ? 2 : 1) * (size_t)KEY_LIKE_RUN;
}

void frame_write(const struct frame *frame, struct slice key, struct buffer *out)
{
    buffer_add(out, frame->scheme);
    if (!frame->basic) {
        buffer_add(out, key);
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
