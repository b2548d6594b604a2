#include "support.h"

TEST(special_addresses_are_private_however_they_are_wrapped)
{
    static const char *const rows[] = { "0.0.0.0",      "10.0.0.1",     "100.64.0.1",      "100.127.255.255",
                                        "127.0.0.1",    "169.254.0.1",  "172.31.255.255",  "192.168.0.1",
                                        "198.19.0.1",   "224.0.0.1",    "255.255.255.255", "::",
                                        "::1",          "::10.0.0.1",   "::ffff:10.0.0.1", "64:ff9b::a00:1",
                                        "64:ff9b:1::1", "2002:a00:1::", "2001::1",         "2001:db8::1",
                                        "fe80::1",      "fc00::1",      "ff02::1" };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct ip ip = ip_of(rows[i]);
        CHECK(!ip_is_public(&ip), rows[i]);
    }
}

TEST(their_neighbours_are_public)
{
    static const char *const rows[] = {
        "11.0.0.0",        "100.63.255.255",  "100.128.0.0",    "172.15.255.255", "172.32.0.0",
        "223.255.255.255", "::ffff:11.0.0.1", "64:ff9b::b00:1", "2002:b00:1::",   "2600::1"
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct ip ip = ip_of(rows[i]);
        CHECK(ip_is_public(&ip), rows[i]);
    }
}

TEST(loose_forms_are_refused)
{
    static const char *const rows[] = { "",           "127.1",      "010.0.0.1",   "0x7f.0.0.1", "[::1]",
                                        "fe80::1%lo", "10.0.0.1/8", "10.0.0.0/33", "10.0.0.0/",  "::/129" };
    struct cidr range;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK(!cidr_parse(slice_of(rows[i]), &range), rows[i]);
}

TEST(a_range_holds_only_its_own_family_and_prefix)
{
    static const struct {
        const char *range, *ip;
        bool holds;
    } rows[] = {
        { "10.0.0.0/9", "10.127.0.1", true },    { "10.0.0.0/9", "10.128.0.0", false },
        { "10.0.0.1", "::ffff:10.0.0.1", true }, { "::/0", "10.0.0.1", false },
        { "0.0.0.0/0", "::1", false },           { "fc00::/7", "fd00::1", true },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct cidr range;
        struct ip ip = ip_of(rows[i].ip);
        CHECK(cidr_parse(slice_of(rows[i].range), &range) && cidr_contains(&range, &ip) == rows[i].holds,
              rows[i].ip);
    }
}

TEST(an_endpoint_keeps_its_default_port_unless_one_is_written)
{
    static const char *const rows[][2] = { { "10.0.0.1", "10.0.0.1:53" },
                                           { "10.0.0.1:8", "10.0.0.1:8" },
                                           { "::1", "[::1]:53" },
                                           { "[0::1]:8", "[::1]:8" } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct endpoint endpoint = { .port = 53 };
        CHECK(endpoint_parse(slice_of(rows[i][0]), &endpoint), rows[i][0]);
        assert_string_equal(endpoint_format(&endpoint).text, rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(special_addresses_are_private_however_they_are_wrapped),
        cmocka_unit_test(their_neighbours_are_public),
        cmocka_unit_test(loose_forms_are_refused),
        cmocka_unit_test(a_range_holds_only_its_own_family_and_prefix),
        cmocka_unit_test(an_endpoint_keeps_its_default_port_unless_one_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
