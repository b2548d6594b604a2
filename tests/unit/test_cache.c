#include "support.h"

#include "keygate/base/cache.h"

static void count_release(void *value)
{
    ++*(int *)value;
}

TEST(an_entry_is_found_only_within_its_lifetime)
{
    static const struct {
        millis now;
        bool found;
    } rows[] = { { 99, false }, { 100, true }, { 109, true }, { 110, false } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct cache cache = { .capacity = 1, .release = count_release };
        int releases = 0;
        cache_put(&cache, SLICE("a"), &releases, 100, 10);
        assert_ptr_equal(cache_get(&cache, SLICE("a"), rows[i].now), rows[i].found ? &releases : NULL);
        cache_clear(&cache);
        assert_int_equal(releases, 1);
    }
}

TEST(the_entry_used_longest_ago_gives_way)
{
    struct cache cache = { .capacity = 2, .release = count_release };
    int a = 0, b = 0, c = 0, new_c = 0;
    cache_put(&cache, SLICE("a"), &a, 0, 10);
    cache_put(&cache, SLICE("b"), &b, 0, 10);
    assert_ptr_equal(cache_get(&cache, SLICE("a"), 1), &a);
    cache_put(&cache, SLICE("c"), &c, 1, 10);
    cache_put(&cache, SLICE("c"), &new_c, 1, 10);
    assert_true(a == 0 && b == 1 && c == 1);
    assert_null(cache_get(&cache, SLICE("b"), 1));
    assert_ptr_equal(cache_get(&cache, SLICE("c"), 1), &new_c);
    cache_clear(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_entry_is_found_only_within_its_lifetime),
        cmocka_unit_test(the_entry_used_longest_ago_gives_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
