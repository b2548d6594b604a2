#include "support.h"

struct row {
    const char *text;
    int64_t value;
};

TEST(durations_are_positive_and_have_units)
{
    static const struct row good[] = {
        { "500ms", 500 }, { "90s", 90000 }, { "1h30m", 5400000 }, { "30d", 2592000000 }
    };
    static const char *const bad[] = { "",   "5", "0s",   "-1s",    "1.5h",
                                       "1w", "s", "1h30", "40000d", "99999999999999999999s" };
    millis value;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        CHECK(duration_parse(slice_of(good[i].text), &value) && value == good[i].value, good[i].text);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(!duration_parse(slice_of(bad[i]), &value), bad[i]);
}

TEST(sizes_are_powers_of_1024)
{
    static const struct row good[] = {
        { "7", 7 }, { "512k", 524288 }, { "10M", 10485760 }, { "1g", 1073741824 }
    };
    static const char *const bad[] = { "", "k", "-1", "1.5m", "1kk", "17179869184g" };
    uint64_t value;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        CHECK(size_parse(slice_of(good[i].text), &value) && (int64_t)value == good[i].value, good[i].text);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(!size_parse(slice_of(bad[i]), &value), bad[i]);
}

TEST(times_follow_rfc_3339)
{
    static const struct row good[] = { { "1985-04-12T23:20:50.52Z", 482196050520 },
                                       { "1996-12-19T16:39:57-08:00", 851042397000 },
                                       { "2000-02-29t00:00:00z", 951782400000 } };
    static const char *const bad[] = { "2030-01-02",           "2030-01-02T03:04:05",  "2100-02-29T00:00:00Z",
                                       "2030-00-01T00:00:00Z", "2030-01-00T00:00:00Z", "2030-01-01T24:00:00Z",
                                       "2030-01-01T00:00:00.Z" };
    millis value;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        CHECK(time_parse(slice_of(good[i].text), &value) && value == good[i].value, good[i].text);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(!time_parse(slice_of(bad[i]), &value), bad[i]);
    assert_string_equal(time_format(482196050520).text, "1985-04-12T23:20:50.520Z");
}

TEST(a_duration_is_shown_in_its_largest_unit)
{
    static const struct row rows[] = { { "45s", 45 * SECOND },
                                       { "3h", 3 * HOUR + MINUTE },
                                       { "29d", 29 * DAY - HOUR } };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_string_equal(duration_format(rows[i].value).text, rows[i].text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_positive_and_have_units),
        cmocka_unit_test(sizes_are_powers_of_1024),
        cmocka_unit_test(times_follow_rfc_3339),
        cmocka_unit_test(a_duration_is_shown_in_its_largest_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
