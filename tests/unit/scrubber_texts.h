/* Random keys, and random texts that hold them, each written beside what it must look like once masked. */
#pragma once

#include "support.h"

#include "scrubber_wire.h"

#include <openssl/evp.h>

#define ALNUM "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

enum { KEY_MAX = 400 };

/* Bytes that no text holds. In an expectation, the first stands for any digit of the base64 of asterisks. */
enum { ANY_MASK_DIGIT = 1, END_OF_MESSAGE = 2 };

enum { ESCAPE_PERCENT = 1, ESCAPE_JSON = 2, ESCAPE_HTML = 4, ESCAPINGS = 8 };

struct text {
    struct buffer sent, expected;
    size_t keys;
    size_t first_key; /* its offset, if there is one */
};

static inline void text_free(struct text *text)
{
    buffer_free(&text->sent);
    buffer_free(&text->expected);
}

static inline void add_drawn(struct dice *dice, const char *alphabet, size_t count, struct buffer *out)
{
    for (size_t sides = strlen(alphabet); count > 0; count--)
        buffer_add_byte(out, alphabet[roll(dice, sides)]);
}

/* Neither end could be a part of an escape, which would leave it open where exactly the mask belongs. */
static inline void make_key(struct dice *dice, struct buffer *key)
{
    static const char *const alphabets[] = {
        "0123456789abcdef",      ALNUM "-_",      ALNUM "+/=+/=",
        ALNUM "+/=&\"+/=&\"?>~", ALNUM "%\\:%\\", ALNUM "    ",
    };
    static const size_t lengths[] = { 8, 9, 10, 20, 32, 40, 51, 108, 164, KEY_MAX };
    size_t len = lengths[roll(dice, COUNT_OF(lengths))];
    if (len >= 20 && roll(dice, 2))
        buffer_add_text(key, "sk-made-up-");
    else
        add_drawn(dice, "ghijkGHIJK+=&/\"0", 1, key);
    add_drawn(dice, alphabets[roll(dice, COUNT_OF(alphabets))], len - key->len - 1, key);
    add_drawn(dice, ALNUM "=", 1, key);
}

static inline void add_harmless(struct text *text, struct slice bytes)
{
    buffer_add(&text->sent, bytes);
    buffer_add(&text->expected, bytes);
}

/* Prose, one long run, escapes, binary, a repeat that compresses well, or a key that is not quite right. */
static inline void add_filler(struct dice *dice, struct slice key, size_t most, struct text *text)
{
    static const char *const tokens[] = {
        "%41", "%2f", "%25", "\\n", "\\\\", "\\u00e9", "\\\"", "%zz", "ab"
    };
    struct buffer filler = { 0 };
    size_t len = roll(dice, most + 1), kind = roll(dice, 6);
    if (kind < 2)
        add_drawn(dice, kind == 0 ? ALNUM "       \n\n{}\":," : ALNUM "+/", len, &filler);
    while (kind == 2 && filler.len < len)
        buffer_add_text(&filler, tokens[roll(dice, COUNT_OF(tokens))]);
    while (kind == 3 && filler.len < len)
        buffer_add_byte(&filler, (char)(END_OF_MESSAGE + 1 + roll(dice, 255 - END_OF_MESSAGE)));
    if (kind == 4)
        add_repeated(&filler, roll(dice, 2) ? "again" : "so on", len / 5);
    if (kind == 5 && key.len < most) {
        size_t wrong = roll(dice, key.len);
        buffer_printf(&filler, "%.*s!%.*s", SLICE_ARG(slice_head(key, wrong)),
                      SLICE_ARG(slice_from(key, wrong + 1)));
    }
    if (kind == 2 || kind == 3)
        buffer_add_text(&filler, "......"); /* so that neither layer of it ends in half an escape */
    add_harmless(text, buffer_slice(&filler));
    buffer_free(&filler);
}

static inline void spell_as_entity(struct dice *dice, char byte, struct buffer *out)
{
    static const char bytes[] = "&\">+/\\";
    static const char *const names[] = { "amp", "quot", "gt", "plus", "sol", "bsol" };
    if (ascii_is_one_of(byte, bytes) && roll(dice, 2))
        buffer_printf(out, "&%s;", names[strchr(bytes, byte) - bytes]);
    else if (roll(dice, 2))
        buffer_printf(out, roll(dice, 2) ? "&#%d;" : "&#%03d;", byte);
    else
        buffer_printf(out, roll(dice, 2) ? "&#x%x;" : "&#X%X;", byte);
}

/* Escapes one byte in `rarity`, and always those that would otherwise read as the start of an escape. */
static inline void spell(struct dice *dice, char byte, size_t escaping, size_t rarity, struct buffer *out)
{
    bool must = (byte == '%' && (escaping & ESCAPE_PERCENT)) || (byte == '\\' && (escaping & ESCAPE_JSON)) ||
                (byte == '&' && (escaping & ESCAPE_HTML));
    size_t how = 0;
    while (escaping && !how)
        how = escaping & (size_t)1 << roll(dice, 3);
    if (how == 0 || (!must && roll(dice, ascii_is_alnum(byte) ? rarity : 2) > 0))
        buffer_add_byte(out, byte);
    else if (how == ESCAPE_PERCENT)
        buffer_printf(out, roll(dice, 2) ? "%%%02x" : "%%%02X", byte);
    else if (how == ESCAPE_HTML)
        spell_as_entity(dice, byte, out);
    else if (strchr("\"\\/", byte) && roll(dice, 2))
        buffer_printf(out, "\\%c", byte);
    else
        buffer_printf(out, roll(dice, 2) ? "\\u%04x" : "\\u%04X", byte);
}

/* An escape that ends in its own byte, as "%30" does, would give the mask two places to start. */
static inline void spell_first(struct dice *dice, char byte, size_t escaping, size_t rarity,
                               struct buffer *out)
{
    size_t start = out->len;
    do {
        buffer_truncate(out, start);
        spell(dice, byte, escaping, rarity++, out);
    } while (out->len > start + 1 && buffer_slice(out).ptr[out->len - 1] == byte);
}

/* `mask` is what `secret` turns into where it is not escaped, and NULL for asterisks. */
static inline void add_secret(struct dice *dice, struct slice secret, const char *mask, struct text *text)
{
    size_t escaping = roll(dice, ESCAPINGS), rarity = 1 + roll(dice, 3) * roll(dice, 10);
    if (text->keys++ == 0)
        text->first_key = text->sent.len;
    for (size_t i = 0; i < secret.len; i++) {
        (i == 0 ? spell_first : spell)(dice, secret.ptr[i], escaping, rarity, &text->sent);
        while (text->expected.len < text->sent.len)
            buffer_add_byte(&text->expected, (char)(!mask ? '*' : escaping ? ANY_MASK_DIGIT : mask[i]));
    }
}

static inline struct slice base64_of(struct slice bytes, bool url_safe, char *out)
{
    int len = EVP_EncodeBlock((unsigned char *)out, (const unsigned char *)bytes.ptr, (int)bytes.len);
    for (int i = 0; url_safe && i < len; i++)
        out[i] = (char)(out[i] == '+' ? '-' : out[i] == '/' ? '_' : out[i]);
    return (struct slice){ out, (size_t)len };
}

static inline void plant_in_base64(struct dice *dice, struct slice key, struct text *text)
{
    struct buffer plain = { 0 };
    size_t before = roll(dice, 9);
    add_drawn(dice, ALNUM, before, &plain);
    buffer_add(&plain, key);
    add_drawn(dice, ALNUM, roll(dice, 6), &plain);
    if (!plain.data)
        abort();

    char digits[2 * KEY_MAX], mask[2 * KEY_MAX];
    struct slice encoded = base64_of(buffer_slice(&plain), roll(dice, 2), digits);
    memset(plain.data + before, '*', key.len);
    base64_of(buffer_slice(&plain), false, mask);

    size_t first = (8 * before + 5) / 6, end = 8 * (before + key.len) / 6; /* digits of the key alone */
    add_harmless(text, slice_head(encoded, first));
    add_secret(dice, slice_from(slice_head(encoded, end), first), mask + first, text);
    add_harmless(text, slice_from(encoded, end));
    buffer_free(&plain);
}

/* The key lies anywhere in some lines of base64, whose line ends must all survive. */
static inline void plant_in_lines(struct dice *dice, struct slice key, struct text *text)
{
    static const size_t widths[] = { 60, 64, 76 };
    static const char *const wraps[] = { "\n", "\r\n", "\n    ", "\r\n\t", "&#13;\n", "\\n", "%0D%0A" };
    struct buffer plain = { 0 };
    size_t before = roll(dice, 200), width = widths[roll(dice, COUNT_OF(widths))];
    struct slice wrap = slice_of(wraps[roll(dice, COUNT_OF(wraps))]);
    add_drawn(dice, ALNUM, before, &plain);
    buffer_add(&plain, key);
    add_drawn(dice, ALNUM, roll(dice, 100), &plain);
    if (!plain.data)
        abort();

    char digits[3 * KEY_MAX], mask[3 * KEY_MAX];
    struct slice encoded = base64_of(buffer_slice(&plain), roll(dice, 2), digits);
    memset(plain.data + before, '*', key.len);
    base64_of(buffer_slice(&plain), false, mask);

    size_t first = (8 * before + 5) / 6, end = 8 * (before + key.len) / 6;
    for (size_t i = 0; i < encoded.len; i++) {
        if (i > 0 && i % width == 0)
            add_harmless(text, wrap);
        if (i == first && text->keys++ == 0)
            text->first_key = text->sent.len;
        buffer_add_byte(&text->sent, digits[i]);
        buffer_add_byte(&text->expected, (i >= first && i < end ? mask : digits)[i]);
    }
    buffer_free(&plain);
}

static inline void plant_in_hex(struct dice *dice, struct slice key, struct text *text)
{
    if (text->keys++ == 0)
        text->first_key = text->sent.len;
    for (size_t i = 0; i < key.len; i++) {
        buffer_printf(&text->sent, roll(dice, 2) ? "%02x" : "%02X", key.ptr[i]);
        buffer_add_text(&text->expected, "2a");
    }
}

static inline void plant(struct dice *dice, struct slice key, struct text *text)
{
    size_t way = roll(dice, 7);
    if (way == 0)
        plant_in_hex(dice, key, text);
    else if (way < 3)
        plant_in_lines(dice, key, text);
    else if (way < 5)
        plant_in_base64(dice, key, text);
    else
        add_secret(dice, key, NULL, text);
}

/* The offset of the first byte of `got` that is not as expected, or its length. */
static inline size_t first_difference(struct slice got, struct slice expected)
{
    size_t at = 0;
    while (at < got.len && at < expected.len &&
           (expected.ptr[at] == ANY_MASK_DIGIT ? ascii_is_one_of(got.ptr[at], "Kioq")
                                               : got.ptr[at] == expected.ptr[at]))
        at++;
    return at;
}
