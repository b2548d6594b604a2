/* The search for keys samples its text and reads it in blocks. No place or length may slip between those. */
#include "scrubber_texts.h"

#include "block_readers.h"

#include "keygate/scrub/finder.h"
#include "keygate/scrub/scrubber.h"

/* Mostly `usual`, with one of `rare` every so often. */
static struct buffer some_text(struct dice *dice, const char *usual, const char *rare)
{
    struct buffer text = { 0 };
    size_t rarity = 1 + roll(dice, 70);
    for (size_t len = roll(dice, 400); len > 0; len--)
        add_drawn(dice, roll(dice, rarity) == 0 ? rare : usual, 1, &text);
    return text;
}

TEST(every_kind_of_vectors_finds_the_same_rows)
{
    for (size_t seed = 0; seed < 2000; seed++) {
        struct dice dice = { seed };
        struct buffer text = some_text(&dice, "az09/\x01\x7f", "`{:.\n\x80\xe1\xff");
        size_t least = BYTE_SET_ROW_MIN + roll(&dice, BYTE_SET_ROW_MAX - BYTE_SET_ROW_MIN + 1);
        assert_true(byte_sets_agree(SLICE(ALNUM "/\x01\x7f"), seed % 2, buffer_slice(&text), least));
        buffer_free(&text);
    }
}

TEST(every_kind_of_vectors_skims_json_alike)
{
    for (size_t seed = 0; seed < 6000; seed++) {
        struct dice dice = { seed };
        struct buffer text = some_text(&dice, "a:, \xe9", seed % 2 ? "\"\"\\\\\\{}[]" : "\"{}[]");
        assert_true(skims_agree(some_skim(roll(&dice, 18)), buffer_slice(&text)));
        buffer_free(&text);
    }
}

static struct needles *needles_of(const struct buffer *keys, size_t count)
{
    struct needles *needles = needles_new();
    assert_non_null(needles);
    for (size_t i = 0; i < count; i++) {
        struct secret *secret = secret_new(buffer_slice(&keys[i]));
        needles_add(needles, "api", secret);
        secret_free(secret);
    }
    assert_true(needles_seal(needles));
    return needles;
}

static bool is_found(const struct needles *needles, struct slice key, size_t before, size_t after)
{
    struct buffer text = { 0 };
    struct hits hits = { 0 };
    add_repeated(&text, "Q", before);
    buffer_add(&text, key);
    add_repeated(&text, "Q", after);
    needles_find(needles, buffer_slice(&text), &hits);
    buffer_free(&text);
    return hits.count > 0;
}

TEST(a_key_of_any_length_is_found_at_any_place_in_a_run)
{
    struct dice dice = { 0 };
    for (size_t len = SECRET_MASKED_MIN; len < 80; len += 1 + len / 20) {
        struct buffer key = { 0 };
        add_drawn(&dice, "abcdefghijklmnop", len, &key);
        vectors_limit((enum vectors)(len % (VECTORS_256 + 1)));
        struct needles *needles = needles_of(&key, 1);
        for (size_t before = 0; before < 70; before++) {
            assert_true(is_found(needles, buffer_slice(&key), before, 0));
            assert_true(is_found(needles, buffer_slice(&key), before * 17, before % 4 == 0 ? 2200 : 5));
            assert_false(is_found(needles, slice_from(buffer_slice(&key), 1), before, 70));
        }
        needles_release(needles);
        buffer_free(&key);
    }
}

/* With few letters, keys repeat themselves and each other, so that one gram is at several distances. */
TEST(keys_that_share_their_parts_are_all_found)
{
    static const char *const alphabets[] = { "a", "ab", "abc", "abcdef", ALNUM };
    static struct buffer keys[1000];
    struct dice dice = { 0 };
    for (size_t i = 0; i < COUNT_OF(alphabets); i++) {
        size_t count = i + 1 < COUNT_OF(alphabets) ? 40 : COUNT_OF(keys);
        for (size_t k = 0; k < count; k++) {
            buffer_add_text(&keys[k], "sk-made-up-");
            add_drawn(&dice, alphabets[i], 30 + roll(&dice, 20), &keys[k]);
        }
        struct needles *needles = needles_of(keys, count);
        for (size_t k = 0; k < count; k++) {
            assert_true(is_found(needles, buffer_slice(&keys[k]), roll(&dice, 200), roll(&dice, 200)));
            buffer_free(&keys[k]);
        }
        needles_release(needles);
    }
}

TEST(a_finder_finds_a_key_in_any_spelling_and_any_pieces)
{
    for (size_t seed = 0; seed < 600; seed++) {
        struct dice dice = { seed };
        struct buffer key = { 0 };
        struct text text = { 0 };
        make_key(&dice, &key);
        add_filler(&dice, buffer_slice(&key), 3000, &text);
        if (seed % 4 > 0)
            plant(&dice, buffer_slice(&key), &text);
        add_filler(&dice, buffer_slice(&key), 3000, &text);

        vectors_limit((enum vectors)(seed % (VECTORS_256 + 1)));
        struct needles *needles = needles_of(&key, 1);
        struct finder finder = { 0 };
        struct hits hits = { 0 };
        struct slice rest = buffer_slice(&text.sent);
        for (size_t stride = some_stride(&dice, rest.len); rest.len > 0;) {
            struct slice piece = take_some(&dice, &rest, stride);
            assert_true(finder_pass(&finder, needles, piece, rest.len == 0, &hits));
        }
        assert_int_equal(hits.count > 0, text.keys > 0);
        finder_free(&finder);
        needles_release(needles);
        text_free(&text);
        buffer_free(&key);
    }
}

/* What a scrubber gives if the origin pauses after each piece. */
static struct buffer scrub_with_pauses(const struct needles *needles, struct slice rest, size_t piece_len)
{
    struct scrubber *scrubber = NULL;
    struct scrub scrub = { .needles = needles };
    struct buffer out = { 0 };
    assert_false(scrubber_new(&(struct response){ .status = 200 }, &scrubber).code);
    for (; rest.len > 0; rest = slice_from(rest, size_min(piece_len, rest.len))) {
        assert_int_equal(scrubber_pass(scrubber, &scrub, slice_head(rest, piece_len), &out), SCRUB_DONE);
        scrubber_pause(scrubber, needles, &out);
    }
    assert_int_equal(scrubber_end(scrubber, &scrub, &out), SCRUB_DONE);
    scrubber_free(scrubber);
    return out;
}

TEST(pauses_let_out_only_the_start_of_a_long_key)
{
    for (size_t seed = 0; seed < 400; seed++) {
        struct dice dice = { seed };
        struct buffer key = { 0 };
        struct text text = { 0 };
        make_key(&dice, &key);
        add_filler(&dice, buffer_slice(&key), 30, &text);
        plant(&dice, buffer_slice(&key), &text);
        struct needles *needles = needles_of(&key, 1);
        struct buffer out = scrub_with_pauses(needles, buffer_slice(&text.sent), 1 + roll(&dice, 9));
        assert_int_equal(out.len, text.sent.len);

        size_t start_len = key.len < 20 ? 0 : 7;
        size_t masked_from = text.first_key + start_len;
        struct slice got = slice_from(buffer_slice(&out), size_min(masked_from, out.len));
        struct slice expected = slice_from(buffer_slice(&text.expected), out.len - got.len);
        assert_int_equal(first_difference(got, expected), got.len);
        needles_release(needles);
        text_free(&text);
        buffer_free(&key);
        buffer_free(&out);
    }
}

TEST(a_pause_treats_the_start_of_a_key_like_any_other_word)
{
    struct buffer key = { 0 };
    buffer_add_text(&key, "sk-made-up-0123456789abcdef");
    struct needles *needles = needles_of(&key, 1);
    for (size_t len = 1; len < key.len; len++) {
        assert_int_equal(needles_can_spare(needles, slice_head(buffer_slice(&key), len)), len <= 7);
        assert_int_equal(needles_can_spare(needles, slice_head(SLICE("no-such-key-anywhere-at-all"), len)),
                         len <= 7);
    }
    needles_release(needles);
    buffer_free(&key);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pause_treats_the_start_of_a_key_like_any_other_word),
        cmocka_unit_test(every_kind_of_vectors_finds_the_same_rows),
        cmocka_unit_test(every_kind_of_vectors_skims_json_alike),
        cmocka_unit_test(a_key_of_any_length_is_found_at_any_place_in_a_run),
        cmocka_unit_test(keys_that_share_their_parts_are_all_found),
        cmocka_unit_test(a_finder_finds_a_key_in_any_spelling_and_any_pieces),
        cmocka_unit_test(pauses_let_out_only_the_start_of_a_long_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
