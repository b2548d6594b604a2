#include "support.h"

TEST(entries_survive_growth_and_removal)
{
    static struct {
        struct table_entry entry;
        char key[24];
    } members[1000];
    struct table table = { 0 };
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        snprintf(members[i].key, sizeof members[i].key, "%zu", i);
        table_add(&table, &members[i].entry, slice_of(members[i].key));
    }
    for (size_t i = 0; i < COUNT_OF(members); i++)
        table_remove(&table, &members[i / 2 * 2].entry);
    for (size_t i = 0; i < COUNT_OF(members); i++)
        assert_ptr_equal(table_find(&table, slice_of(members[i].key)), i % 2 ? &members[i].entry : NULL);

    size_t walked = 0;
    for (const struct table_entry *entry = NULL; (entry = table_walk(&table, entry));)
        walked++;
    assert_int_equal(walked, 500);
    assert_int_equal(table.count, 500);
    table_free(&table);
}

TEST(entries_may_share_a_key)
{
    struct table table = { 0 };
    struct table_entry entries[5];
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        table_add(&table, &entries[i], i % 2 ? SLICE("odd") : SLICE("even"));
    size_t found = 0;
    for (struct table_entry *entry = table_find(&table, SLICE("even")); entry; entry = table_find_next(entry))
        found++;
    assert_int_equal(found, 3);
    table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_survive_growth_and_removal),
        cmocka_unit_test(entries_may_share_a_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
