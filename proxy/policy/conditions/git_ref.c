/* git_ref = PATTERN, ... and git_delete */
#include "policy/operation_patterns.h"

#include "keygate/inspect/git.h"
#include "keygate/inspect/operations.h"

struct git_refs {
    struct strings patterns;
    bool is_about_deletion; /* an allow then takes deletions too, and a deny only those */
};

static bool makes_full_ref(const struct demand *demand, struct slice values)
{
    struct room room;
    struct slice filled = fill_text(slice_of(demand->pattern), values, &room);
    return slice_starts_with(filled, SLICE("refs/"));
}

static const struct demand_kind ref_demand = { "full ref, such as refs/heads/main", makes_full_ref };

static void read_git_ref(struct loader *loader, struct slice value, void *field)
{
    bool is_full = slice_starts_with(value, SLICE("refs/")) || slice_starts_with(value, SLICE("*"));
    if (!is_full && slice_starts_with(value, SLICE("{")) && variable_first_name(value).len > 0)
        loader_demand(loader, &ref_demand, value, NULL);
    else if (!is_full)
        LOADER_ERROR(loader, "'%.*s' would match no ref; write it in full, as in refs/heads/%.*s",
                     SLICE_ARG(value), SLICE_ARG(value));
    loader_add_operation(loader, PROTOCOL_GIT, value, field);
}

/* A rule that lists no push option allows none, so each rule for pushes gets that condition. */
static void finish(struct loader *loader, struct rule *rule, void *data)
{
    const struct git_refs *refs = data;
    if (rule->body.protocol == PROTOCOL_GIT)
        rule_add_condition(loader, rule, &git_option_condition);
    else if (refs->is_about_deletion)
        LOADER_ERROR(loader,
                     "'git_delete' and 'git_option' need 'git_ref'; write git_ref = refs/** for any ref");
    else
        rule_remove_condition(rule, &git_ref_condition); /* `git_delete = no` by itself */
}

/* Whether the request is a push. */
static struct match match(const void *data, const struct rule *rule, const struct subject *subject)
{
    const struct reading *reading = &subject->reading;
    bool is_push = git_path_is_push(reading->path);
    if (matches_widely(rule, subject))
        is_push = is_push || git_type_is_push(subject->request);
    else
        is_push = is_push && slice_equal(reading->method, SLICE("POST"));
    if (!is_push || subject->request->length == 0)
        return DIFFERS_IN(GIT_REF);
    return match_real_body(data, rule, subject);
}

static bool is_listed(const void *data, struct slice name, bool is_wide, struct slice values)
{
    const struct git_refs *refs = data;
    bool deletes = slice_skip(&name, GIT_DELETE_PREFIX);
    if (is_wide ? refs->is_about_deletion && !deletes : deletes && !refs->is_about_deletion)
        return false;
    return patterns_match(refs->patterns, name, is_wide, values);
}

/* A push with no refs is the probe that git sends before a large one. */
static struct match conclude(const void *data, const struct rule *rule, const struct facts *facts,
                             bool is_wide)
{
    struct slice names;
    struct obstacle obstacle = inspection_operations(facts->body, PROTOCOL_GIT, &names);
    if (obstacle.kind)
        return match_obstructed(obstacle);
    if (names.len == 0 && !is_wide)
        return SET_UP;
    return operations_conclude(MISMATCH_GIT_REF, is_listed, data, rule, facts, is_wide);
}

static void describe(const void *data, struct buffer *out)
{
    const struct git_refs *refs = data;
    buffer_printf(out, "%d", refs->is_about_deletion);
    describe_patterns(&refs->patterns, out);
}

static void write_cause(const void *data, const struct cause *cause, struct buffer *out)
{
    (void)data;
    operation_write_cause("ref", cause->value, out);
}

static const struct key keys[] = {
    { "git_ref", KEY_LIST, read_git_ref, offsetof(struct git_refs, patterns), "any",
      "Patterns for the refs of a push to a path that ends in `/git-receive-pack`. git's empty probe before "
      "a large push matches too, as a `read` that uses up no limit." },
    { "git_delete", KEY_SINGLE, read_flag, offsetof(struct git_refs, is_about_deletion), "`no`",
      "In an `allow` rule, `yes` also allows deleting those refs. In a `deny` rule, it makes only deletes "
      "match." },
    { 0 },
};

DEFINE_BODY_CONDITION(GIT_REF, git_ref, .keys = keys, .size = sizeof(struct git_refs),
                      .takes_variables = true, .finish = finish, .match = match, .need = NULL,
                      .conclude = conclude, .describe = describe, .write_cause = write_cause);
