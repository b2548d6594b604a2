/* country = CODE, ... */
#include "policy/condition.h"

static void read_country(struct loader *loader, struct slice value, void *field)
{
    if (slice_equal_nocase(value, SLICE("unknown")))
        read_texts(loader, SLICE(""), field);
    else if (slice_equal_nocase(value, SLICE("uk")))
        LOADER_ERROR(loader, "the code of the United Kingdom is GB");
    else if (value.len == 2 && slice_all(value, ascii_is_letter))
        read_texts(loader, value, field);
    else
        LOADER_ERROR(loader, "'%.*s' is not a country's two-letter code, such as SE, or 'unknown'",
                     SLICE_ARG(value));
}

static void finish(struct loader *loader, struct rule *rule, void *data)
{
    (void)data;
    loader_require_geo(loader, rule);
}

static struct match match(const void *data, const struct rule *rule, const struct subject *subject)
{
    const struct strings *codes = data;
    struct slice country = slice_of(subject->facts->address->whose.country);
    (void)rule;
    for (size_t i = 0; i < codes->count; i++) {
        if (slice_equal_nocase(slice_of(codes->items[i]), country))
            return MATCHES;
    }
    return DIFFERS_IN(COUNTRY);
}

static const struct key keys[] = {
    { "country", KEY_LIST, read_country, 0, "any",
      "The address must be in one of these countries, such as `SE`. `unknown` matches an address that the "
      "`geo` databases do not place, which includes private ones." },
    { 0 },
};

DEFINE_CONDITION(COUNTRY, country, .reads = READS_ADDRESS, .keys = keys, .size = sizeof(struct strings),
                 .takes_variables = false, .finish = finish, .match = match, .need = NULL, .covers = NULL);
