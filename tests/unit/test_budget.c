#include "support.h"

#include "keygate/base/budget.h"

static struct budget parsed(const char *text)
{
    struct budget budget;
    struct error error;
    CHECK(budget_parse(slice_of(text), &budget, &error), text);
    return budget;
}

static struct budgets unpacked(const char *text)
{
    struct budgets budgets;
    CHECK(budgets_unpack(slice_of(text), &budgets), text);
    return budgets;
}

TEST(a_budget_is_read_as_people_write_it_and_written_one_way)
{
    static const char *const rows[][2] = {
        { "2500 tokens", "2500 tokens" },         { "2m tokens/d", "2000000 tokens/d" },
        { "1.5K Tokens / day", "1500 tokens/d" }, { "1 token/90m", "1 tokens/90m" },
        { "0 tokens/1s", "0 tokens/1s" },         { "$20/24h", "20 USD/d" },
        { "0.50usd/week", "0.5 USD/w" },          { "0.000000001 USD/mo", "0.000000001 USD/month" },
        { "1b USD/14d", "1000000000 USD/2w" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer text = { 0 };
        struct budget budget = parsed(rows[i][0]), again = parsed(rows[i][1]);
        budget_write(&budget, &text);
        CHECK_WRITTEN(&text, rows[i][1]);
        CHECK(again.unit == budget.unit && again.limit == budget.limit && again.period == budget.period,
              rows[i][1]);
    }
}

TEST(what_is_unclear_or_too_large_is_no_budget)
{
    static const char *const bad[] = { "",          "5",          "tokens",
                                       "-5 USD",    "5 EUR",      "$5 tokens",
                                       "1,5 USD",   "1.5 tokens", "1. USD",
                                       "1.2.3 USD", "1e3 tokens", "0.0000000001 USD",
                                       "1.5b USD",  "2b USD",     "18446744073709551616 tokens",
                                       "5 USD/",    "5 USD/0s",   "5 USD/500ms",
                                       "5 USD/year" };
    struct budget budget;
    struct error error;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(!budget_parse(slice_of(bad[i]), &budget, &error), bad[i]);
}

TEST(periods_follow_the_calendar_in_utc)
{
    static const char *const rows[][4] = {
        { "1 USD/d", "2028-02-28T23:59:59.999Z", "2028-02-28T00:00:00.000Z", "2028-02-29T00:00:00.000Z" },
        { "1 USD/h", "2028-02-28T07:00:00.000Z", "2028-02-28T07:00:00.000Z", "2028-02-28T08:00:00.000Z" },
        { "1 USD/w", "2027-01-03T12:00:00.000Z", "2026-12-28T00:00:00.000Z", "2027-01-04T00:00:00.000Z" },
        { "1 USD/month", "2028-02-29T12:00:00.000Z", "2028-02-01T00:00:00.000Z", "2028-03-01T00:00:00.000Z" },
        { "1 USD/month", "2027-12-31T23:59:59.999Z", "2027-12-01T00:00:00.000Z", "2028-01-01T00:00:00.000Z" },
    };
    millis now = 0;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct budget budget = parsed(rows[i][0]);
        CHECK(time_parse(slice_of(rows[i][1]), &now), rows[i][1]);
        assert_string_equal(time_format(budget_period_start(&budget, now)).text, rows[i][2]);
        assert_string_equal(time_format(budget_renewal(&budget, now)).text, rows[i][3]);
    }
    struct budget for_life = parsed("1 USD");
    assert_true(budget_renewal(&for_life, now) == NEVER);
}

TEST(a_list_has_one_of_each_kind_and_comes_back_from_the_store)
{
    static const char stored[] = "1 USD\nraised 2 USD/d\n3 tokens\n4 tokens/month\n";
    struct budgets budgets = unpacked(stored);
    struct buffer text = { 0 };
    struct error error;
    assert_false(budgets_add(&budgets, SLICE("9 USD/24h"), &error));
    assert_false(budgets_add(&budgets, SLICE("9 USD/w"), &error));
    budgets_pack(&budgets, &text);
    CHECK_WRITTEN(&text, stored);
    struct budget higher = parsed("9 USD");
    assert_true(budgets_put(&budgets, &higher, &error));
    assert_true(budgets.count == 4 && budgets_find(&budgets, &higher)->limit == 9 * DOLLAR);
    assert_false(budgets_unpack(SLICE("raised nothing\n"), &budgets));
}

TEST(only_a_raise_may_differ_from_what_was_asked)
{
    static const struct {
        const char *held, *asked;
        bool is_equal, is_as_asked;
    } rows[] = {
        { "1 USD\n2 tokens", "2 tokens\n1 USD", true, true },
        { "raised 5 USD", "1 USD", false, true },
        { "raised 1 USD", "1 USD", false, true },
        { "raised 5 USD", "", false, true },
        { "5 USD", "1 USD", false, false },
        { "", "1 USD", false, false },
        { "1 USD", "", false, false },
        { "raised 5 USD/d", "1 USD", false, false },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct budgets held = unpacked(rows[i].held), asked = unpacked(rows[i].asked);
        CHECK(budgets_equal(&held, &asked) == rows[i].is_equal, rows[i].held);
        CHECK(budgets_are_as_asked(&held, &asked) == rows[i].is_as_asked, rows[i].held);
    }
}

TEST(an_amount_comes_back_from_its_view)
{
    for (uint64_t amount = 0; amount < 1000000 * DOLLAR; amount = amount * 3 + 1) {
        json_t *view = amount_view(UNIT_MONEY, amount);
        assert_int_equal(amount_of_view(UNIT_MONEY, view), amount);
        json_decref(view);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_budget_is_read_as_people_write_it_and_written_one_way),
        cmocka_unit_test(what_is_unclear_or_too_large_is_no_budget),
        cmocka_unit_test(periods_follow_the_calendar_in_utc),
        cmocka_unit_test(a_list_has_one_of_each_kind_and_comes_back_from_the_store),
        cmocka_unit_test(only_a_raise_may_differ_from_what_was_asked),
        cmocka_unit_test(an_amount_comes_back_from_its_view),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
