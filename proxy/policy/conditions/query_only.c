/* query_only = NAME, ... */
#include "policy/condition.h"

#include "keygate/http/query.h"

static void finish(struct loader *loader, struct rule *rule, void *data)
{
    (void)data;
    if (rule->action != DECISION_ALLOW)
        LOADER_ERROR(loader, "'query_only' lists what may pass, so it needs 'action = allow'");
}

/* Names are compared as they are written, so one that has an escape is not listed. */
static bool has_only(struct strings names, struct slice query)
{
    struct query_cursor cursor = { .rest = query };
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        bool is_listed = false;
        for (size_t i = 0; i < names.count && !is_listed; i++)
            is_listed = glob_match_value(slice_of(names.items[i]), parameter.name);
        if (!is_listed)
            return false;
    }
    return true;
}

static struct match match(const void *data, const struct rule *rule, const struct subject *subject)
{
    const struct strings *names = data;
    struct slice withheld = subject->facts->withheld;
    (void)rule;
    if (slice_equal(withheld, SLICE("*")))
        return UNSEEN_BY(QUERY);
    if (!has_only(*names, subject->request->query) || !has_only(*names, withheld))
        return DIFFERS_IN(QUERY_ONLY);
    return MATCHES;
}

static const struct key keys[] = {
    { "query_only", KEY_LIST, read_texts, 0, "any",
      "In an `allow` rule, the only parameter names that the query may have. They may contain `*`." },
    { 0 },
};

DEFINE_CONDITION(QUERY_ONLY, query_only, .reads = READS_QUERY, .keys = keys, .size = sizeof(struct strings),
                 .takes_variables = false, .finish = finish, .match = match, .need = NULL, .covers = NULL);
