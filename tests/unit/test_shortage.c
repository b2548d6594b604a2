#include "support.h"

#include "keygate/base/shortage.h"

static void work(bool runs_short)
{
    if (runs_short)
        shortage_note();
}

TEST(only_a_shortage_during_the_work_counts)
{
    shortage_note();
    assert_true(HAD_MEMORY_FOR(work(false)));
    assert_false(HAD_MEMORY_FOR(work(true)));
    assert_true(HAD_MEMORY_FOR(work(false)));
}

TEST(outer_work_sees_a_shortage_in_inner_work_and_not_the_reverse)
{
    bool inner;
    assert_false(HAD_MEMORY_FOR(inner = HAD_MEMORY_FOR(work(true))));
    assert_false(inner);
    assert_false(HAD_MEMORY_FOR(work(true), inner = HAD_MEMORY_FOR(work(false))));
    assert_true(inner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_shortage_during_the_work_counts),
        cmocka_unit_test(outer_work_sees_a_shortage_in_inner_work_and_not_the_reverse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
