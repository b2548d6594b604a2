#include "keygate/net/geo.h"

#include "keygate/os/file.h"

#include <maxminddb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DATABASE_MAX = 1024 * 1024 * 1024, NODES_SAMPLED = 20000 };

struct geo {
    size_t count;
    MMDB_s databases[];
};

static bool get(MMDB_entry_s *record, const char *key, const char *inner, MMDB_entry_data_s *data)
{
    return MMDB_aget_value(record, data, (const char *const[]){ key, inner, NULL }) == MMDB_SUCCESS &&
           data->has_data;
}

static struct slice text_of(const MMDB_entry_data_s *data)
{
    return data->type == MMDB_DATA_TYPE_UTF8_STRING ? (struct slice){ data->utf8_string, data->data_size }
                                                    : SLICE("");
}

/* Fills in what is not known yet. The first key of each pair is MaxMind's and DB-IP's, the second IPinfo's.
 */
static void read_record(MMDB_entry_s *record, struct whose *whose)
{
    MMDB_entry_data_s data;
    if (!whose->country[0] &&
        (get(record, "country", "iso_code", &data) || get(record, "country_code", NULL, &data))) {
        struct slice code = text_of(&data);
        for (size_t i = 0; code.len == 2 && slice_all(code, ascii_is_letter) && i < code.len; i++)
            whose->country[i] = ascii_upper(code.ptr[i]);
    }
    if (!whose->asn &&
        (get(record, "autonomous_system_number", NULL, &data) || get(record, "asn", NULL, &data))) {
        struct slice digits = text_of(&data);
        uint64_t number = data.type == MMDB_DATA_TYPE_UINT32 ? data.uint32 : 0;
        slice_skip_nocase(&digits, SLICE("as"));
        if (number > 0 || slice_to_number(digits, UINT32_MAX, &number))
            whose->asn = (uint32_t)number;
    }
}

struct whose geo_lookup(const struct geo *geo, const struct ip *ip)
{
    struct whose whose = { 0 };
    if (!geo)
        return whose;
    struct sockaddr_in v4 = { .sin_family = AF_INET };
    struct sockaddr_in6 v6 = { .sin6_family = AF_INET6 };
    memcpy(&v4.sin_addr, ip->bytes + sizeof ip->bytes - sizeof v4.sin_addr, sizeof v4.sin_addr);
    memcpy(&v6.sin6_addr, ip->bytes, sizeof ip->bytes);
    for (size_t i = 0; i < geo->count; i++) {
        int status;
        MMDB_lookup_result_s result = MMDB_lookup_sockaddr(
            &geo->databases[i], ip_is_v4(ip) ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6, &status);
        if (status == MMDB_SUCCESS && result.found_entry)
            read_record(&result.entry, &whose);
    }
    return whose;
}

/* The library maps its file, and a mapped file that is overwritten gives SIGBUS. */
static bool open_copy(const char *path, MMDB_s *database, struct error *error)
{
    struct buffer content = { .cap = DATABASE_MAX };
    int copy = -1;
    bool ok =
        file_read(path, &content, error) &&
        (((copy = memfd_create("geo", MFD_CLOEXEC)) >= 0 && file_write_all(copy, buffer_slice(&content))) ||
         FAIL_ERRNO(error, "cannot copy %s into memory", path));
    buffer_free(&content);
    char name[32];
    snprintf(name, sizeof name, "/proc/self/fd/%d", copy);
    ok = ok && (MMDB_open(name, MMDB_MODE_MMAP, database) == MMDB_SUCCESS ||
                FAIL(error, "%s, under 'geo', is not a whole MaxMind DB (.mmdb) file", path));
    if (copy >= 0)
        close(copy);
    return ok;
}

/* Vendors name their databases as they like, so only records can show what one holds. */
static void sample(const MMDB_s *database, struct whose *seen)
{
    uint32_t count = database->metadata.node_count;
    for (uint64_t number = 0; number < count; number += count / NODES_SAMPLED + 1) {
        MMDB_search_node_s node;
        if (MMDB_read_node(database, (uint32_t)number, &node) != MMDB_SUCCESS)
            return;
        if (node.left_record_type == MMDB_RECORD_TYPE_DATA)
            read_record(&node.left_record_entry, seen);
        if (node.right_record_type == MMDB_RECORD_TYPE_DATA)
            read_record(&node.right_record_entry, seen);
    }
}

/* Without the data every address would be unknown, and a deny rule would deny nothing. */
static bool check_rules(const struct geo *geo, struct rules rules, struct error *error)
{
    struct whose seen = { 0 };
    for (size_t i = 0; i < geo->count; i++)
        sample(&geo->databases[i], &seen);
    for (size_t i = 0; i < rules.count; i++) {
        const struct rule *rule = rules.items[i];
        const char *key = NULL;
        if (rule_condition(rule, &country_condition) && !seen.country[0])
            key = "country";
        else if (rule_condition(rule, &asn_condition) && !seen.asn)
            key = "asn";
        if (key)
            return FAIL(error, "rule '%s' has '%s', but no database under 'geo' holds that", rule->name, key);
    }
    return true;
}

bool geo_open(const struct policy *policy, struct geo **geo, struct error *error)
{
    struct strings paths = policy->settings.geo;
    *geo = NULL;
    if (paths.count == 0)
        return true;
    struct geo *made = calloc(1, sizeof *made + paths.count * sizeof(MMDB_s));
    if (!made)
        return FAIL(error, "out of memory");
    while (made->count < paths.count &&
           open_copy(paths.items[made->count], &made->databases[made->count], error))
        made->count++;
    if (made->count == paths.count && check_rules(made, policy->rules, error))
        *geo = made;
    else
        geo_close(made);
    return *geo != NULL;
}

void geo_close(struct geo *geo)
{
    for (size_t i = 0; geo && i < geo->count; i++)
        MMDB_close(&geo->databases[i]);
    free(geo);
}
