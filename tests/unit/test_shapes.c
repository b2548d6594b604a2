/*
 * Plants made-up secrets at random places, in random spellings, cuts the text at random, and checks that none
 * gets out. SEED and ROUNDS choose other and longer trials.
 */
#include "dice.h"
#include "support.h"

#include "keygate/base/encoding.h"
#include "keygate/keys/identity.h"
#include "keygate/policy/policy.h"
#include "keygate/scrub/searched_blocks.h"

#include <stdio.h>
#include <zlib.h>

static const char base62[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
static const struct shapes *shapes;

struct planted {
    const struct shape *shape;
    struct buffer text;
    size_t start, end; /* of the secret's body in that */
    size_t widest;     /* the most bytes that spell one character */
};

static void add_token_body(struct dice *dice, const struct shape *shape, struct buffer *out)
{
    size_t start = out->len,
           len = shape->shortest + roll(dice, size_min(shape->longest - shape->shortest, 100) + 1);
    while (out->len - start < len) {
        size_t byte = roll(dice, 128);
        if (shape->alphabet[byte])
            buffer_add_byte(out, (char)byte);
    }
    char *body = out->data + start;
    if (shape->contains)
        memcpy(body + 20, shape->contains, strlen(shape->contains));
    uLong sum = crc32(0, (const Bytef *)body, (uInt)len - 6);
    for (size_t i = 1; shape->checksum && i <= 6; i++, sum /= 62)
        body[len - i] = base62[sum % 62];
}

static void add_pem_body(struct dice *dice, const char *line_end, struct buffer *out)
{
    for (size_t i = 0, len = 64 + 4 * roll(dice, 400); i < len; i++) {
        buffer_add_text(out, i > 0 && i % 64 == 0 ? line_end : "");
        buffer_add_byte(out, base62[roll(dice, 62)]);
    }
}

static void add_prose(struct dice *dice, struct buffer *out)
{
    static const char *const words[] = { "key",
                                         " ",
                                         "\n",
                                         "=",
                                         "a_rather_long_name_of_a_function",
                                         "\": ",
                                         "100%",
                                         "\\",
                                         "sk-",
                                         "&&",
                                         "https://a.test/b/c",
                                         "\xc3\xa9" };
    for (size_t count = roll(dice, 3) ? roll(dice, 8) : roll(dice, 400); count > 0; count--)
        buffer_add_text(out, PICK(dice, words));
}

static struct planted plant(struct dice *dice)
{
    static const char *const gaps[] = { " ", "\n", "\"", "'", ":" };
    static const char *const line_ends[] = { "\n", "\r\n", "\n    ", "\\n", "\\n\" +\n  \"" };
    struct planted planted = { shapes->items[roll(dice, 5) ? roll(dice, shapes->count) : 0], { 0 }, 0, 0, 1 };
    const struct shape *shape = planted.shape;
    struct buffer *out = &planted.text;
    const char *line_end = PICK(dice, line_ends);
    add_prose(dice, out);
    buffer_printf(out, "%s%s%s", PICK(dice, gaps), shape->prefixes.items[roll(dice, shape->prefixes.count)],
                  shape->form == SHAPE_PEM ? line_end : "");
    planted.start = out->len;
    if (shape->form == SHAPE_PEM)
        add_pem_body(dice, line_end, out);
    else
        add_token_body(dice, shape, out);
    planted.end = out->len;
    buffer_add_text(out, shape->form == SHAPE_PEM ? "\n-----END" : "");
    if (roll(dice, 4)) {
        buffer_add_text(out, PICK(dice, gaps));
        add_prose(dice, out);
    }
    return planted;
}

static void replace(struct planted *planted, struct buffer text, size_t start, size_t end, size_t growth)
{
    buffer_free(&planted->text);
    *planted = (struct planted){ planted->shape, text, start, end, planted->widest * growth };
}

/* Escapes what has to be, and one in `rarity` of the other bytes. */
static void escape(struct dice *dice, struct planted *planted)
{
    static const char *const forms[][2] = { { "%", "" }, { "\\u00", "" }, { "\\x", "" }, { "&#x", ";" } };
    static const size_t rarities[] = { 1, 10, 1000000 };
    size_t form = roll(dice, COUNT_OF(forms)), rarity = PICK(dice, rarities), start = 0, end = 0;
    struct buffer out = { 0 };
    for (size_t i = 0; i < planted->text.len; i++) {
        unsigned char byte = (unsigned char)planted->text.data[i];
        start = i == planted->start ? out.len : start;
        if (!ascii_is_alnum((char)byte) || roll(dice, rarity) == 0)
            buffer_printf(&out, "%s%02x%s", forms[form][0], byte, forms[form][1]);
        else
            buffer_add_byte(&out, (char)byte);
        end = i + 1 == planted->end ? out.len : end;
    }
    replace(planted, out, start, end, 6);
}

static void encode(struct dice *dice, struct planted *planted)
{
    static const size_t widths[] = { 60, 64, 76, SIZE_MAX };
    struct buffer digits = { 0 }, out = { 0 };
    size_t coding = roll(dice, 4), bits = coding < 2 ? 6 : 4, width = PICK(dice, widths), start = 0, end = 0;
    if (coding < 2)
        (coding ? base64_encode : base64url_encode)(buffer_slice(&planted->text), &digits);
    for (size_t i = 0; coding >= 2 && i < planted->text.len; i++)
        buffer_printf(&digits, coding == 2 ? "%02x" : "%02X", (unsigned char)planted->text.data[i]);
    buffer_add_text(&out, "data: ");
    for (size_t i = 0; i < digits.len; i++) {
        buffer_add_text(&out, i > 0 && i % width == 0 ? "\r\n" : "");
        start = i == (8 * planted->start + bits - 1) / bits ? out.len : start;
        buffer_add_byte(&out, digits.data[i]);
        end = i + 1 == 8 * planted->end / bits ? out.len : end;
    }
    buffer_free(&digits);
    replace(planted, out, start, end, 4);
}

static struct planted plant_spelled(struct dice *dice)
{
    struct planted planted = plant(dice);
    if (roll(dice, 2))
        encode(dice, &planted);
    if (roll(dice, 2))
        escape(dice, &planted);
    if (roll(dice, 4) == 0 && planted.text.len < 3 * (planted.end - planted.start) + 100) {
        struct buffer out = { 0 };
        struct slice text = buffer_slice(&planted.text);
        percent_encode(slice_head(text, planted.start), "", &out);
        size_t start = out.len;
        percent_encode(slice_from(slice_head(text, planted.end), planted.start), "", &out);
        size_t end = out.len;
        percent_encode(slice_from(text, planted.end), "", &out);
        replace(&planted, out, start, end, 3);
    }
    return planted;
}

static void count_find(void *count, const struct shape_find *find)
{
    (void)find;
    ++*(size_t *)count;
}

static size_t count_finds(struct slice text)
{
    size_t count = 0;
    assert_true(shapes_find(shapes, text, (struct shape_listener){ count_find, &count }));
    return count;
}

/* How much of the text a gateway sends before it finds a secret; or SIZE_MAX if it finds none. */
static size_t count_released(struct dice *dice, struct slice text)
{
    static const size_t longest_pieces[] = { 3, 40, 700, 20000 };
    struct shape_stream stream = { 0 };
    size_t count = 0, released = 0, longest = PICK(dice, longest_pieces);
    for (size_t at = 0, len = 1; count == 0 && len > 0; at += len) {
        struct slice piece = slice_head(slice_from(text, at), 1 + roll(dice, longest));
        len = piece.len;
        assert_true(shape_stream_pass(&stream, shapes, piece, len == 0,
                                      (struct shape_listener){ count_find, &count }));
        if (count == 0 && at + len - stream.undecided > released)
            released = at + len - stream.undecided;
    }
    shape_stream_free(&stream);
    return count > 0 ? released : SIZE_MAX;
}

static bool is_masked_whole(const struct planted *planted)
{
    enum { CHANCE_MAX = 7 };
    struct buffer masked = { 0 };
    buffer_add(&masked, buffer_slice(&planted->text));
    assert_true(shapes_mask(shapes, masked.data, masked.len));
    struct slice after = buffer_slice(&masked), before = buffer_slice(&planted->text);
    size_t same = 0;
    for (size_t i = planted->start; i < size_min(planted->end, after.len) && same <= CHANCE_MAX; i++)
        same = after.ptr[i] == before.ptr[i] && ascii_is_alnum(after.ptr[i]) ? same + 1 : 0;
    buffer_free(&masked);
    return same <= CHANCE_MAX;
}

static void no_planted_secret_gets_out(void **state)
{
    (void)state;
    size_t first = setting("SEED", 1);
    for (size_t seed = first; seed < first + setting("ROUNDS", 300); seed++) {
        struct dice dice = { seed };
        struct planted planted = plant_spelled(&dice);
        struct slice text = buffer_slice(&planted.text);
        /* After a prefix of three, the first character is a part of what shows it, and may have been sent. */
        size_t leeway = planted.shape->form == SHAPE_TOKEN ? planted.widest : 0;
        size_t released = count_released(&dice, text);
        if (count_finds(text) == 0 || released > planted.start + leeway)
            fail_msg("seed %zu: %s from %zu, sent to %zu: %.*s", seed, planted.shape->name, planted.start,
                     released, SLICE_ARG(text));
        if (!is_masked_whole(&planted))
            fail_msg("seed %zu: %s is not masked: %.*s", seed, planted.shape->name, SLICE_ARG(text));
        buffer_free(&planted.text);
    }
}

static void ordinary_text_passes_in_any_pieces(void **state)
{
    (void)state;
    for (size_t seed = 0; seed < 200; seed++) {
        struct dice dice = { seed };
        struct planted none = { 0 };
        add_prose(&dice, &none.text);
        if (roll(&dice, 2))
            encode(&dice, &none);
        assert_int_equal(count_finds(buffer_slice(&none.text)), 0);
        assert_int_equal(count_released(&dice, buffer_slice(&none.text)), SIZE_MAX);
        buffer_free(&none.text);
    }
}

static void near_misses_pass(void **state)
{
    (void)state;
    struct identity identity = identity_from_seed(&(struct digest){ { 1 } });
    struct minted placeholder = identity_placeholder(&identity, "api");
    const char *const texts[][2] = {
        { "AKIA", "IOSFODNN7EXAMPLE" },
        { "AKIA", "Q7ZK3MRW5TB2XJ4N/20300101/eu-west-1" },
        { "AKIA", "Q7ZK3MRW5TB2XJ4N%2F20300101" },
        { "AKIA", "Q7ZK3MRW5TB2XJ4N%252F20300101" },
        { "AKIA", "Q7ZK3MRW5TB2XJ4NA" },
        { "xAKIA", "Q7ZK3MRW5TB2XJ4N" },
        { "ghp_", "q7Zk3mRw5Tb2xJ4nq7Zk3mRw5Tb2xJ4nq7Zk" },
        { "glpat-", "xxxxxxxxxxxxxxxxxxxx" },
        { "glpat-", "your-personal-access-token" },
        { "glpat-", "1234567890abcdefghij" },
        { "-----BEGIN RSA ",
          "PRIVATE KEY-----\nq7Zk3mRw5Tb2xJ4nq7Zk3mRw5Tb2xJ4nq7Zk3mRw5Tb2xJ4nq7Zk...xJ4n\n-----END" },
        { "glpat-", placeholder.text },
        { "xoxb-", placeholder.text },
        { "AIza", placeholder.text },
        { "-----BEGIN RSA ", "PRIVATE KEY-----\n...\n-----END RSA PRIVATE KEY-----" },
    };
    for (size_t i = 0; i < 20 * COUNT_OF(texts); i++) {
        struct dice dice = { i };
        struct planted none = { 0 };
        buffer_printf(&none.text, "%s%s", texts[i / 20][0], texts[i / 20][1]);
        if (count_finds(buffer_slice(&none.text)) > 0 ||
            count_released(&dice, buffer_slice(&none.text)) != SIZE_MAX)
            fail_msg("%s", buffer_string(&none.text));
        buffer_free(&none.text);
    }
}

static size_t count_in_turn(struct searched_blocks *searched, uint64_t sender, struct slice text)
{
    struct shape_stream stream = { 0 };
    size_t count = 0;
    struct shape_listener listener = { count_find, &count };
    assert_true(searched_blocks_pass(searched, &sender, &stream, shapes, text, listener));
    assert_true(shape_stream_pass(&stream, shapes, SLICE(""), true, listener));
    shape_stream_free(&stream);
    return count;
}

static void only_what_was_searched_before_is_skipped(void **state)
{
    (void)state;
    static struct searched_blocks searched;
    static char text[4 * SEARCHED_BLOCK_BYTES];
    struct slice whole = { text, sizeof text };
    memset(text, ' ', sizeof text);
    assert_int_equal(count_in_turn(&searched, 1, whole), 0);
    for (size_t at = 2 * SEARCHED_BLOCK_BYTES - 30; at < 2 * SEARCHED_BLOCK_BYTES + 10; at++) {
        memset(text, ' ', sizeof text);
        snprintf(text + at, sizeof text - at, "%s%s", "AKIA", "Q7ZK3MRW5TB2XJ4N");
        assert_true(count_in_turn(&searched, 1, whole) > 0);
    }
    assert_int_equal(count_in_turn(&searched, 1, whole), 0);
    assert_true(count_in_turn(&searched, 2, whole) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_planted_secret_gets_out),
        cmocka_unit_test(ordinary_text_passes_in_any_pieces),
        cmocka_unit_test(near_misses_pass),
        cmocka_unit_test(only_what_was_searched_before_is_skipped),
    };
    struct diagnostics diagnostics = { 0 };
    struct policy *policy = policy_compile("keygate.ini", SLICE(""), &diagnostics);
    diagnostics_free(&diagnostics);
    if (!policy)
        return EXIT_FAILURE;
    shapes = &policy->shapes;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    policy_free(policy);
    return failures;
}
