#include "support.h"

#include "keygate/base/view.h"

TEST(a_key_ends_where_its_slice_does)
{
    json_t *object = json_object();
    assert_true(view_set(object, slice_head(SLICE("name=value"), 4), json_integer(1)));
    assert_true(view_set(object, (struct slice){ 0 }, json_integer(2)));
    assert_int_equal(number_at(object, "name"), 1);
    assert_int_equal(number_at(object, ""), 2);
    assert_ptr_equal(view_get(object, slice_head(SLICE("names"), 4)), json_object_get(object, "name"));
    assert_null(view_get(object, SLICE("nam")));
    assert_null(view_get(NULL, SLICE("name")));
    json_decref(object);
}

TEST(a_key_with_a_nul_is_not_taken_for_its_start)
{
    json_t *object = json_pack("{si}", "state", 1);
    assert_false(view_set(object, SLICE("state\0x"), json_integer(2)));
    assert_false(view_set_raw(object, SLICE("state\0x"), json_integer(2)));
    assert_null(view_get(object, SLICE("state\0x")));
    assert_int_equal(number_at(object, "state"), 1);
    json_decref(object);
}

TEST(only_a_raw_key_may_be_other_than_utf8)
{
    json_t *object = json_object();
    assert_false(view_set(object, SLICE("\xff"), json_true()));
    assert_true(view_set_raw(object, SLICE("\xff"), json_true()));
    assert_true(json_is_true(view_get(object, SLICE("\xff"))));
    json_decref(object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_ends_where_its_slice_does),
        cmocka_unit_test(a_key_with_a_nul_is_not_taken_for_its_start),
        cmocka_unit_test(only_a_raw_key_may_be_other_than_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
