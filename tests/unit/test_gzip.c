/* keygate's reader of gzip must give what zlib's gives, and refuse what it refuses. */
#include "support.h"

#include "gzip_readers.h"

#include "keygate/base/vectors.h"

/* Bytes of very unequal frequency, which makes long codes, and repeats from near and far. */
static struct buffer some_text(struct dice *dice, size_t len)
{
    struct buffer text = { 0 };
    size_t repeats = 2 + roll(dice, 30);
    while (text.len < len) {
        if (text.len == 0 || roll(dice, repeats) > 0) {
            buffer_add_byte(&text, (char)roll(dice, 1 + roll(dice, 1 + roll(dice, 256))));
            continue;
        }
        size_t distance = 1 + roll(dice, size_min(text.len, (size_t)2 << roll(dice, 15)));
        for (size_t count = roll(dice, roll(dice, 9) ? 20 : 600); count > 0; count--)
            buffer_add_byte(&text, text.data[text.len - distance]);
    }
    return text;
}

/* With stored, fixed and dynamic blocks, as the level and strategy fall. */
static struct buffer some_gzip(struct dice *dice, size_t len)
{
    struct buffer text = some_text(dice, len), wire = { 0 };
    z_stream zlib = { .next_in = (const Bytef *)buffer_slice(&text).ptr, .avail_in = (uInt)text.len };
    int level = (int)roll(dice, 10), memory = 1 + (int)roll(dice, 9), strategy = (int)roll(dice, Z_FIXED + 1);
    assert_int_equal(deflateInit2(&zlib, level, Z_DEFLATED, MAX_WBITS + 16, memory, strategy), Z_OK);
    zlib.avail_out = (uInt)(2 * text.len + 100);
    zlib.next_out = (Bytef *)buffer_reserve(&wire, zlib.avail_out);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    buffer_commit(&wire, zlib.total_out);
    deflateEnd(&zlib);
    buffer_free(&text);
    return wire;
}

TEST(a_sound_stream_is_read_as_far_as_zlib_reads_it)
{
    for (size_t seed = 0; seed < 200; seed++) {
        struct dice dice = { seed };
        struct buffer wire = some_gzip(&dice, roll(&dice, seed % 8 == 0 ? 200000 : 3000));
        vectors_limit(seed % 3 == 0 ? VECTORS_NONE : VECTORS_256);
        assert_true(gzip_readers_agree(buffer_slice(&wire), &dice));
        assert_true(gzip_readers_agree(slice_head(buffer_slice(&wire), roll(&dice, wire.len)), &dice));
        buffer_free(&wire);
    }
}

TEST(a_damaged_stream_is_refused_where_zlib_refuses_it)
{
    for (size_t seed = 0; seed < setting("GZIP_ROUNDS", 200); seed++) {
        struct dice dice = { seed };
        struct buffer wire = some_gzip(&dice, roll(&dice, 1500));
        for (size_t trial = 0; trial < 30; trial++) {
            char *byte = wire.data + roll(&dice, trial % 2 ? wire.len : size_min(wire.len, 70)), was = *byte;
            *byte = (char)(was ^ 1 << roll(&dice, 8));
            assert_true(gzip_readers_agree(buffer_slice(&wire), &dice));
            *byte = was;
        }
        buffer_free(&wire);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_stream_is_read_as_far_as_zlib_reads_it),
        cmocka_unit_test(a_damaged_stream_is_refused_where_zlib_refuses_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
