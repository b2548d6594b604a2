/* asn = NUMBER, ... */
#include "policy/condition.h"

/* 0 stands for `unknown`. */
struct asns {
    uint32_t *items;
    size_t count;
};

static void read_asn(struct loader *loader, struct slice value, void *field)
{
    struct asns *asns = field;
    struct slice digits = value;
    uint64_t number = 0;
    slice_skip_nocase(&digits, SLICE("as"));
    if (slice_equal_nocase(value, SLICE("unknown")) ||
        (slice_to_number(digits, UINT32_MAX, &number) && number > 0))
        ARENA_PUSH(loader->arena, asns, (uint32_t)number);
    else
        LOADER_ERROR(loader, "'%.*s' is not an AS number, such as 64500 or AS64500, or 'unknown'",
                     SLICE_ARG(value));
}

static void finish(struct loader *loader, struct rule *rule, void *data)
{
    (void)data;
    loader_require_geo(loader, rule);
}

static struct match match(const void *data, const struct rule *rule, const struct subject *subject)
{
    const struct asns *asns = data;
    (void)rule;
    for (size_t i = 0; i < asns->count; i++) {
        if (asns->items[i] == subject->facts->address->whose.asn)
            return MATCHES;
    }
    return DIFFERS_IN(ASN);
}

static const struct key keys[] = {
    { "asn", KEY_LIST, read_asn, 0, "any",
      "The address must be in one of these networks, such as `AS1221` or `unknown`. If a name's addresses "
      "fall under different rules, keygate tries only those under the same rule as the first that passes." },
    { 0 },
};

DEFINE_CONDITION(ASN, asn, .reads = READS_ADDRESS, .keys = keys, .size = sizeof(struct asns),
                 .takes_variables = false, .finish = finish, .match = match, .need = NULL, .covers = NULL);
