#include "mutation.h"

struct row {
    const char *text;
    int64_t value;
};

TEST(durations_are_positive_and_have_units)
{
    static const struct row good[] = {
        { "500ms", 500 }, { "90s", 90000 }, { "1h30m", 5400000 }, { "30d", 2592000000 }, { "1w2d", 777600000 }
    };
    static const char *const bad[] = { "",   "5", "0s",   "-1s",    "1.5h",
                                       "1y", "s", "1h30", "40000d", "99999999999999999999s" };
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
    static const struct row good[] = {
        { "1985-04-12T23:20:50.52Z", 482196050520 },  { "1996-12-19T16:39:57-08:00", 851042397000 },
        { "1996-12-19 16:39:57-0800", 851042397000 }, { "1996-12-19 16:39:57 -08", 851042397000 },
        { "2000-02-29 00:00 UTC", 951782400000 },     { "2000-02-29T05:30+0530", 951782400000 },
        { "2000-02-29t00:00:00z", 951782400000 }
    };
    static const char *const bad[] = {
        "2030-01-02",           "2030-01-02T03:04:05",  "2100-02-29T00:00:00Z",  "2030-00-01T00:00:00Z",
        "2030-01-00T00:00:00Z", "2030-01-01T24:00:00Z", "2030-01-01T00:00:00.Z", "2030-01-01 00:00",
        "2030-01-01 00:00+01:", "2030-01-01 00:00+010", "2030-01-01 00:00.5Z"
    };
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

TEST(a_rate_is_a_count_in_a_period)
{
    static const struct {
        const char *text;
        struct rate rate;
    } good[] = { { "1/s", { 1, SECOND } },         { "60/m", { 60, MINUTE } },
                 { "7 / h", { 7, HOUR } },         { "1000000/d", { RATE_COUNT_MAX, DAY } },
                 { "5/10s", { 5, 10 * SECOND } },  { "2/500ms", { 2, 500 } },
                 { "3/1h30m", { 3, 90 * MINUTE } } };
    static const char *const bad[] = { "",      "60",        "60/",          "/m",     "0/m",  "-1/m",
                                       "1.5/m", "1000001/d", "4294967297/s", "5/10",   "5/0s", "5/y",
                                       "5/min", "5/m/s",     "5/m5",         "5 per m" };
    struct rate rate;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        CHECK(rate_parse(slice_of(good[i].text), &rate), good[i].text);
        CHECK(rate.count == good[i].rate.count && rate.period == good[i].rate.period, good[i].text);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(!rate_parse(slice_of(bad[i]), &rate), bad[i]);
}

TEST(a_damaged_rate_is_refused_or_in_range)
{
    struct dice dice = { 1 };
    for (size_t i = 0; i < 20 * MUTATIONS; i++) {
        struct buffer text = mutation_of(&dice, SLICE("999999/99d23h"));
        struct rate rate;
        if (rate_parse(buffer_slice(&text), &rate))
            CHECK(rate.count > 0 && rate.count <= RATE_COUNT_MAX && rate.period > 0, buffer_string(&text));
        buffer_free(&text);
    }
}

TEST(advancing_a_time_gives_what_formatting_would)
{
    struct time_text text = { "" };
    for (millis from = 0, to = 1700000000000; to < 1700000003000; from = to, to += 7) {
        time_advance(&text, from, to);
        assert_string_equal(text.text, time_format(to).text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(advancing_a_time_gives_what_formatting_would),
        cmocka_unit_test(durations_are_positive_and_have_units),
        cmocka_unit_test(sizes_are_powers_of_1024),
        cmocka_unit_test(times_follow_rfc_3339),
        cmocka_unit_test(a_duration_is_shown_in_its_largest_unit),
        cmocka_unit_test(a_rate_is_a_count_in_a_period),
        cmocka_unit_test(a_damaged_rate_is_refused_or_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
