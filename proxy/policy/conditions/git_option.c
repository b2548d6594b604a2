/*
 * git_option = PATTERN, ...
 *
 * On some hosts a push option merges a branch, so an allow takes only those that it lists. A rule with
 * git_ref always has this condition, if need be with no patterns.
 */
#include "policy/condition.h"

static void finish(struct loader *loader, struct rule *rule, void *data)
{
    (void)data;
    if (rule->body.protocol != PROTOCOL_GIT)
        LOADER_ERROR(loader,
                     "'git_delete' and 'git_option' need 'git_ref'; write git_ref = refs/** for any ref");
}

static struct match conclude(const void *data, const struct rule *rule, const struct facts *facts,
                             bool is_wide)
{
    const struct strings *patterns = data;
    struct slice options = buffer_slice(&facts->body->push.options);
    (void)rule;
    if (patterns->count == 0 && (is_wide || options.len == 0))
        return MATCHES;
    if (facts->body->is_recalled)
        return match_obstructed(OBSTACLE(UNSEEN, NULL));
    bool holds = !is_wide;
    while (options.len > 0 && holds != is_wide)
        holds = patterns_match(*patterns, slice_next(&options, '\0'), false, facts->values);
    return holds ? MATCHES : DIFFERS_IN(GIT_OPTION);
}

static const char *need(const void *data)
{
    const struct strings *patterns = data;
    return patterns->count == 0 ? "has no git_option, so it allows no push option" : NULL;
}

static const struct key keys[] = {
    { "git_option", KEY_LIST, read_pattern, 0, NULL,
      "Patterns for a push's options, such as `ci.skip`. Without this key, an `allow` rule with `git_ref` "
      "allows none." },
    { 0 },
};

DEFINE_BODY_CONDITION(GIT_OPTION, git_option, .keys = keys, .size = sizeof(struct strings),
                      .takes_variables = true, .finish = finish, .match = match_real_body, .need = need,
                      .conclude = conclude, .describe = describe_patterns, .write_cause = NULL);
