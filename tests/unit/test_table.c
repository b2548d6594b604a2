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

enum { CROWD = 64 };

static size_t longest_chain(char keys[CROWD][16])
{
    struct table table = { 0 };
    struct table_entry entries[CROWD];
    size_t longest = 0;
    for (size_t i = 0; i < CROWD; i++)
        table_add(&table, &entries[i], slice_of(keys[i]));
    for (size_t i = 0; i < CROWD; i++) {
        size_t len = 0;
        for (const struct table_entry *entry = &entries[i]; entry; entry = entry->next)
            len++;
        longest = len > longest ? len : longest;
    }
    table_free(&table);
    return longest;
}

TEST(keys_that_collide_under_one_seed_are_spread_under_another)
{
    const struct siphash_key known = { "known" }, unknown = { "unknown" };
    char keys[CROWD][16];
    for (unsigned tried = 0, found = 0; found < CROWD; tried++) {
        snprintf(keys[found], sizeof keys[found], "%u.test", tried);
        found += siphash(&known, slice_of(keys[found])) % 256 == 0;
    }
    table_set_seed(&known);
    assert_int_equal(longest_chain(keys), CROWD);
    table_set_seed(&unknown);
    assert_in_range(longest_chain(keys), 1, 6);
}

TEST(a_suggested_name_does_not_depend_on_the_seed)
{
    for (char seed = 0; seed < 20; seed++) {
        struct diagnostics diagnostics = { 0 };
        table_set_seed(&(struct siphash_key){ { seed } });
        assert_null(policy_compile("/conf/keygate.ini",
                                   SLICE("[rule read-b]\nhost = b.test\n[rule read-a]\nhost = a.test\n"
                                         "[rule read-c]\nhost = c.test\n[profile p]\nrules = read-x\n"),
                                   &diagnostics));
        CHECK(contains(slice_of(diagnostics.items[0].message), "read-a"), diagnostics.items[0].message);
        diagnostics_free(&diagnostics);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_survive_growth_and_removal),
        cmocka_unit_test(entries_may_share_a_key),
        cmocka_unit_test(keys_that_collide_under_one_seed_are_spread_under_another),
        cmocka_unit_test(a_suggested_name_does_not_depend_on_the_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
