/*
 * mask = FIELD, ...
 *
 * As a condition it matches a GraphQL request that gives one of those fields an alias, under which it
 * would escape the mask. load/mask_rule.c checks the rest of such a rule.
 */
#include "policy/condition.h"

#include "keygate/inspect/graphql_fields.h"
#include "keygate/inspect/json_mask.h"

static void read_masked_field(struct loader *loader, struct slice value, void *field)
{
    struct slice *masked = field;
    if (!json_mask_name_is_valid(value))
        LOADER_ERROR(loader,
                     "'%.*s' is not a field to mask: write its name alone, as in client_secret, or "
                     "download_url?token for a parameter of a URL",
                     SLICE_ARG(value));
    else if (masked->len + value.len >= MASKED_TEXT_MAX)
        LOADER_ERROR(loader, "the names under 'mask' have at most %d bytes in all", MASKED_TEXT_MAX);
    else
        *masked = loader_printf(loader, "%.*s%.*s\n", SLICE_ARG(*masked), SLICE_ARG(value));
    policy_loader(loader)->rule->body.masked = *masked;
}

static struct match match(const void *data, const struct rule *rule, const struct subject *subject)
{
    return subject->speaks_graphql ? match_real_body(data, rule, subject) : DIFFERS_IN(MASK);
}

struct alias_search {
    struct graphql_visitor visitor;
    struct inspection *body;
    struct slice masked;
    bool is_found;
};

static bool seek_alias(struct graphql_visitor *visitor, const struct graphql_field *field, struct slice *type)
{
    struct alias_search *search = CONTAINER_OF(visitor, struct alias_search, visitor);
    (void)type;
    if (!field->is_aliased)
        return true;
    search->body->memo.effort += search->masked.len;
    for (struct slice rest = search->masked; rest.len > 0 && !search->is_found;) {
        struct slice listed = slice_next(&rest, '\n');
        search->is_found = slice_equal(slice_next(&listed, '?'), field->name);
    }
    return !search->is_found;
}

static struct match conclude(const void *data, const struct rule *rule, const struct facts *facts,
                             bool is_wide)
{
    const struct slice *masked = data;
    struct alias_search search = {
        { .visit = seek_alias, .ignores_place = true }, facts->body, *masked, false
    };
    (void)rule;
    (void)is_wide;
    struct obstacle obstacle = graphql_visit_fields(facts->body, &search.visitor);
    if (obstacle.kind)
        return match_obstructed(obstacle);
    return search.is_found ? MATCHES : DIFFERS_IN(MASK);
}

static void describe(const void *data, struct buffer *out)
{
    buffer_add(out, *(const struct slice *)data);
}

static const struct key keys[] = {
    { "mask", KEY_LIST, read_masked_field, 0, NULL,
      "With `action = mask`, the JSON members to mask in responses, at any depth and whatever the "
      "`Content-Type`. `NAME?PARAMETER` masks one parameter of a URL in that member." },
    { 0 },
};

DEFINE_BODY_CONDITION(MASK, mask, .keys = keys, .size = sizeof(struct slice), .takes_variables = false,
                      .finish = NULL, .match = match, .need = NULL, .conclude = conclude,
                      .describe = describe, .write_cause = NULL);
