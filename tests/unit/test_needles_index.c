/* The search branches only at a mark, so where it finds marks is all that its timing can show. */
#include "support.h"

#include "dice.h"

#include "../../proxy/scrub/needles_internal.h"

enum { KEY_LEN = 108, GUESSES = 20000, TEXT_LEN = 4 * KEY_LEN };

struct fixture {
    struct dice dice;
    struct buffer secret, known;
    struct needles *needles;
};

static void draw(struct fixture *fixture, size_t count, struct buffer *out)
{
    for (; count > 0; count--)
        buffer_add_byte(out, (char)('a' + roll(&fixture->dice, 26)));
}

static void add_key(struct fixture *fixture, struct buffer *key)
{
    draw(fixture, KEY_LEN, key);
    struct secret *secret = secret_new(buffer_slice(key));
    needles_add(fixture->needles, "api", secret);
    secret_free(secret);
}

static void set_up(struct fixture *fixture)
{
    *fixture = (struct fixture){ .dice = { 1 }, .needles = needles_new() };
    add_key(fixture, &fixture->secret);
    add_key(fixture, &fixture->known);
    assert_true(needles_seal(fixture->needles));
}

static void tear_down(struct fixture *fixture)
{
    needles_release(fixture->needles);
    buffer_free(&fixture->secret);
    buffer_free(&fixture->known);
}

/* Whether a text of the secret key's first bytes, then `rest`, then filler, has a mark at one of those first
 * bytes. */
static bool is_start_marked(struct fixture *fixture, size_t right, struct slice rest)
{
    struct buffer text = { 0 };
    draw(fixture, KEY_LEN, &text);
    buffer_add(&text, slice_head(buffer_slice(&fixture->secret), right));
    size_t sample = text.len;
    buffer_add(&text, rest);
    draw(fixture, TEXT_LEN - text.len, &text);
    bool is_marked = index_next_marked(fixture->needles, buffer_slice(&text), sample) == sample;
    buffer_free(&text);
    return is_marked;
}

static void a_right_start_is_marked_only_with_the_right_end(void **state)
{
    (void)state;
    struct fixture fixture;
    set_up(&fixture);
    size_t stride = fixture.needles->index.stride;
    assert_true(stride > 1);
    for (size_t right = KEY_LEN - stride + 1; right < KEY_LEN; right++) {
        assert_true(is_start_marked(&fixture, right, slice_from(buffer_slice(&fixture.secret), right)));
        struct slice other_end = slice_from(buffer_slice(&fixture.known), right);
        if (right <= KEY_LEN - GRAM_LEN)
            assert_false(is_start_marked(&fixture, right, other_end));
    }
    tear_down(&fixture);
}

static void no_filler_makes_a_right_start_show(void **state)
{
    (void)state;
    struct fixture fixture;
    set_up(&fixture);
    for (size_t guess = 0; guess < GUESSES; guess++)
        assert_false(is_start_marked(&fixture, KEY_LEN - ANCHOR_MAX - guess % GRAM_LEN, SLICE("")));
    tear_down(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_right_start_is_marked_only_with_the_right_end),
        cmocka_unit_test(no_filler_makes_a_right_start_show),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
