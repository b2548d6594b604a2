#include "support.h"

#include "keygate/control/usage_totals.h"

#include <inttypes.h>

static void add(struct usage_totals *totals, const char *model, millis now)
{
    const char *const names[USAGE_GROUPINGS] = { "agent", "", "api", model };
    usage_totals_add(totals, names, &(struct usage_sum){ .calls = 1 }, now);
}

static void write_calls(void *text, const char *name, const struct usage_sum *sum)
{
    buffer_printf(text, "%s=%" PRIu64 " ", name, sum->calls);
}

TEST(a_new_name_replaces_only_an_idle_one)
{
    struct usage_totals *totals = usage_totals_new(2, HOUR);
    struct buffer text = { 0 };
    add(totals, "a", 0);
    add(totals, "b", 0);
    add(totals, "a", MINUTE);
    add(totals, "c", HOUR - 1);
    add(totals, "d", HOUR);
    add(totals, "e", HOUR);
    usage_totals_each(totals, BY_MODEL, write_calls, &text);
    usage_totals_each(totals, BY_SANDBOX, write_calls, &text);
    CHECK_WRITTEN(&text, "a=2 d=1 (other)=2 agent=6 ");
    usage_totals_free(totals);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_new_name_replaces_only_an_idle_one) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
