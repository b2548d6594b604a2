#include "support.h"

#include "keygate/base/glob.h"

#include <fnmatch.h>

struct row {
    const char *pattern, *text;
    bool matches;
};

TEST(path_stars_respect_segments)
{
    static const struct row rows[] = {
        { "/a/*", "/a/b", true }, { "/a/*", "/a/", false },    { "/a/*", "/a/b/c", false },
        { "/a/**", "/a", true },  { "/a/**", "/a/b/c", true }, { "/a/**", "/ab", false },
        { "/**/z", "/z", true },  { "/a", "/A", false },       { "/a", "/a/", false },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK(glob_match_path(slice_of(rows[i].pattern), slice_of(rows[i].text), false) == rows[i].matches,
              rows[i].text);
    assert_true(glob_match_path(SLICE("/a"), SLICE("/A"), true));
    assert_false(glob_is_path(SLICE("/a**")));
}

TEST(a_value_star_cannot_run_into_a_second_item)
{
    static const struct row rows[] = {
        { "*@a.test", "x@a.test", true },
        { "*@a.test", "x@b.test,y@a.test", false },
        { "*", "a b", false },
        { "*", "a;b", false },
        { "*", "<a>", false },
        { "*", "a\nb", false },
        { "**", "a, <b>", true },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK(glob_match_value(slice_of(rows[i].pattern), slice_of(rows[i].text)) == rows[i].matches,
              rows[i].text);
}

/* NOLINTNEXTLINE(misc-no-recursion): the plainest statement of the language */
static bool naive_value(const char *pattern, const char *text)
{
    if (*pattern != '*')
        return *pattern == *text && (!*text || naive_value(pattern + 1, text + 1));
    bool any = pattern[1] == '*';
    return naive_value(pattern + 1 + any, text) ||
           (*text && (any || *text != ',') && naive_value(pattern, text + 1));
}

/* NOLINTNEXTLINE(misc-no-recursion): the plainest statement of the language */
static bool naive_path(const char *pattern, const char *path)
{
    char wanted[16] = "", segment[16] = "";
    if (!*pattern)
        return !*path;
    memcpy(wanted, pattern + 1, strcspn(pattern + 1, "/"));
    const char *later = pattern + 1 + strlen(wanted);
    bool spans = strcmp(wanted, "**") == 0;
    if (spans && naive_path(later, path))
        return true;
    if (!*path)
        return false;
    memcpy(segment, path + 1, strcspn(path + 1, "/"));
    bool fits = spans || (*segment ? fnmatch(wanted, segment, 0) == 0 : !*wanted);
    return fits && naive_path(spans ? pattern : later, path + 1 + strlen(segment));
}

static const char *random_text(uint64_t *seed, const char *const pieces[], size_t count, struct buffer *out)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    uint64_t bits = *seed >> 24;
    buffer_truncate(out, 0);
    for (uint64_t left = 1 + bits % 5; left > 0; left--)
        buffer_add_text(out, pieces[(bits >>= 5) % count]);
    return buffer_string(out);
}

TEST(both_languages_agree_with_naive_matchers)
{
    static const char *const values[] = { "a", "b", ",", "*", "**" };
    static const char *const paths[] = { "/a", "/b", "/ab", "/", "/*", "/a*", "/*a*", "/**", "/**" };
    struct buffer one = { 0 }, other = { 0 };
    uint64_t seed = 1;
    for (int round = 0; round < 50000; round++) {
        const char *pattern = random_text(&seed, values, COUNT_OF(values), &one);
        const char *text = random_text(&seed, values, 3, &other);
        CHECK(glob_match_value(slice_of(pattern), slice_of(text)) == naive_value(pattern, text), pattern);
        pattern = random_text(&seed, paths, COUNT_OF(paths), &one);
        text = random_text(&seed, paths, 4, &other);
        CHECK(glob_match_path(slice_of(pattern), slice_of(text), false) == naive_path(pattern, text),
              pattern);
    }
    buffer_free(&one);
    buffer_free(&other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(path_stars_respect_segments),
        cmocka_unit_test(a_value_star_cannot_run_into_a_second_item),
        cmocka_unit_test(both_languages_agree_with_naive_matchers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
