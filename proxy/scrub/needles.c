/* Building the spellings of keys. needles_search.c looks for them. */
#include "needles_internal.h"

#include "keygate/base/encoding.h"
#include "keygate/base/locked.h"

#include <openssl/rand.h>
#include <stdlib.h>

enum {
    ESCAPED_BYTE_MAX = 12, /* \u0061 or &#x61;, padded with zeros or escaped once more */
    REACH_MIN = 192,       /* for a short key, a wrap in it, and the line before that wrap */
    FOLDED_KEY_MIN = 20,   /* a shorter key in another case could be guessed, or be an ordinary word */
};

static enum byte_kind kind_of(char byte)
{
    if (ascii_is_alnum(byte) || ascii_is_one_of(byte, "-_+/=.%\\&#;"))
        return KIND_USUAL;
    if ((unsigned char)byte >= 0x80)
        return KIND_NOT_ASCII;
    if (byte == ' ' || byte == '\t')
        return KIND_SPACE;
    if (byte == '}' || byte == ']')
        return KIND_CLOSING;
    return byte > ' ' && byte < 0x7f ? KIND_PUNCTUATION : KIND_CONTROL;
}

struct needles *needles_new(void)
{
    struct needles *needles = calloc(1, sizeof *needles);
    if (!needles)
        return NULL;
    needles->references = 1;
    needles->shortest = SIZE_MAX;
    needles->reach = REACH_MIN;
    needles->kinds = KIND_USUAL;
    needles->seed = locked_alloc(sizeof *needles->seed);
    if (!needles->seed || RAND_bytes((unsigned char *)needles->seed, sizeof *needles->seed) != 1) {
        needles_release(needles);
        return NULL;
    }
    return needles;
}

struct digest needles_digest(const struct needles *needles, struct slice text)
{
    struct digest key = { { 0 } };
    memcpy(key.bytes, needles->seed->digest_key, sizeof needles->seed->digest_key);
    struct digest digest = hmac(&key, "needle", text);
    explicit_bzero(&key, sizeof key);
    return digest;
}

static void add_spelling(struct needles *needles, const char *credential, struct slice text, int base64_phase)
{
    struct needle *needle = calloc(1, sizeof *needle);
    if (!needle || !slice_to_string(slice_of(credential), needle->credential, NAME_SIZE)) {
        free(needle);
        needles->failed = true;
        return;
    }
    size_t tail_len = size_min(text.len, TAIL_MAX);
    memcpy(needle->tail + TAIL_MAX - tail_len, text.ptr + text.len - tail_len, tail_len);
    needle->next = needles->first;
    needle->base64_phase = base64_phase;
    needle->len = text.len;
    needle->digest = needles_digest(needles, text);
    needles->first = needle;
    needles->count++;
    needles->shortest = size_min(needles->shortest, text.len);
    if (ESCAPED_BYTE_MAX * text.len > needles->reach)
        needles->reach = ESCAPED_BYTE_MAX * text.len;
}

/* Adds `text` with each byte replaced by what `respell` makes of it, unless that changes nothing. */
static void add_respelled(struct needles *needles, const char *credential, struct slice text,
                          int base64_phase, char (*respell)(char))
{
    struct buffer other = { .sensitive = true };
    char *bytes = buffer_reserve(&other, text.len);
    needles->failed |= !bytes;
    for (size_t i = 0; bytes && i < text.len; i++)
        bytes[i] = respell(text.ptr[i]);
    if (bytes && memcmp(bytes, text.ptr, text.len) != 0)
        add_spelling(needles, credential, (struct slice){ bytes, text.len }, base64_phase);
    buffer_free(&other);
}

static char as_in_a_form(char c)
{
    return (char)(c == ' ' ? '+' : c);
}

static char as_in_base64url(char digit)
{
    return (char)(digit == '+' ? '-' : digit == '/' ? '_' : digit);
}

/* Only the digits that depend on the key alone; one at each end may be shared with its neighbours. */
static void add_base64(struct needles *needles, const char *credential, struct slice key, size_t shift)
{
    struct buffer shifted = { .sensitive = true }, encoded = { .sensitive = true };
    buffer_add(&shifted, slice_head(SLICE("\0\0"), shift));
    buffer_add(&shifted, key);
    base64_encode(buffer_slice(&shifted), &encoded);
    size_t first = (8 * shift + 5) / 6, end = 8 * shifted.len / 6;
    struct slice digits = slice_from(slice_head(buffer_slice(&encoded), end), first);
    needles->failed |= shifted.failed || encoded.failed;
    if (!needles->failed) {
        add_spelling(needles, credential, digits, (int)first);
        add_respelled(needles, credential, digits, (int)first, as_in_base64url);
    }
    buffer_free(&shifted);
    buffer_free(&encoded);
}

static void add_spellings(struct needles *needles, const char *credential, struct slice key)
{
    if (key.len >= FOLDED_KEY_MIN) {
        add_respelled(needles, credential, key, -1, ascii_lower);
        add_respelled(needles, credential, key, -1, ascii_upper);
    }
    add_spelling(needles, credential, key, -1);
    add_respelled(needles, credential, key, -1, as_in_a_form);
    for (size_t shift = 0; shift < 3; shift++)
        add_base64(needles, credential, key, shift);
    for (size_t i = 0; i < key.len; i++)
        needles->kinds |= kind_of(key.ptr[i]);
    needles->escapes_in_keys |= escapes_started_in(key);
    needles->has_dots |= key.ptr[0] == '.' || slice_find(key, SLICE("..")) < key.len;
}

/* Takes over `text`. */
static void add_text(struct needles *needles, const char *credential, struct buffer *text)
{
    struct slice key = buffer_slice(text);
    needles->failed |= text->failed;
    if (key.len >= SECRET_MASKED_MIN)
        add_spellings(needles, credential, key);
    buffer_free(text);
}

void needles_add(struct needles *needles, const char *credential, const struct secret *key)
{
    struct buffer plain = { 0 };
    secret_append_to(key, &plain);
    add_text(needles, credential, &plain);
}

void needles_add_hex_dump(struct needles *needles, const char *credential, const struct secret *key)
{
    struct buffer plain = { 0 }, dump = { .sensitive = true };
    secret_append_to(key, &plain);
    dump.failed = plain.failed;
    for (size_t i = 0; i < plain.len; i++)
        buffer_printf(&dump, "%s%02x", i > 0 ? " " : "", (unsigned char)plain.data[i]);
    buffer_free(&plain);
    add_text(needles, credential, &dump);
}

static void classify(struct needles *needles, unsigned char byte)
{
    char c = (char)byte;
    enum byte_kind kind = kind_of(c);
    struct byte_set *classes = needles->classes;
    bool is_in_run = needles->kinds & kind, starts_escape = c == '%' || c == '\\' || c == '&';
    classes[BYTE_IN_RUN].has[byte] = is_in_run;
    classes[BYTE_PLAIN_IN_RUN].has[byte] = is_in_run && !starts_escape;
    classes[BYTE_HELD_BACK].has[byte] = is_in_run || kind == KIND_PUNCTUATION;
    classes[BYTE_IN_BASE64_LINE].has[byte] = kind == KIND_USUAL && c != '=' && c != '.';
    classes[BYTE_HEX].has[byte] = ascii_is_hex(c);
    classes[BYTE_LITERAL].has[byte] = !starts_escape && c != '\r' && c != '\n';
    if (ascii_is_hex(c))
        needles->hex_roles[byte] |= HEX_SECOND_DIGIT;
    if (is_in_run) {
        needles->hex_roles[(unsigned char)"0123456789abcdef"[byte / 16]] |= HEX_FIRST_DIGIT;
        needles->hex_roles[(unsigned char)"0123456789ABCDEF"[byte / 16]] |= HEX_FIRST_DIGIT;
    }
}

bool needles_seal(struct needles *needles)
{
    needles->failed |= !index_build(needles);
    for (struct needle *needle = needles->first; needle; needle = needle->next)
        explicit_bzero(needle->tail, sizeof needle->tail);
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
        classify(needles, (unsigned char)byte);
    for (size_t i = 0; i < BYTE_CLASSES; i++)
        byte_set_seal(&needles->classes[i]);
    return !needles->failed;
}

struct needles *needles_hold(struct needles *needles)
{
    needles->references++;
    return needles;
}

void needles_release(struct needles *needles)
{
    if (!needles || --needles->references > 0)
        return;
    while (needles->first) {
        struct needle *needle = needles->first;
        needles->first = needle->next;
        explicit_bzero(needle, sizeof *needle);
        free(needle);
    }
    index_free(&needles->index);
    locked_free(needles->seed, sizeof *needles->seed);
    explicit_bzero(needles, sizeof *needles);
    free(needles);
}
