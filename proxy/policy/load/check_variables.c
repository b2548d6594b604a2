/* A variable that is written where no value can fill it. */
#include "loader.h"
#include "policy/condition.h"

static bool is_among(const char *key, const char *const keys[])
{
    while (*keys && strcmp(key, *keys) != 0)
        keys++;
    return *keys != NULL;
}

#define IS_AMONG(key, ...) is_among(key, (const char *const[]){ __VA_ARGS__, NULL })

void loader_mention(struct loader *loader, struct slice text, const char *key, bool is_in_brief)
{
    struct slice before;
    for (struct rule_variable variable; variable_take(&text, &before, &variable);)
        ARENA_PUSH(loader->arena, &policy_loader(loader)->mentions,
                   ((struct mention){ loader->at, key, variable.name, is_in_brief }));
}

/* Such text may have braces for its own reasons, as `awk '{print}'` does. */
static bool is_free_text(const struct ini_section *section, const char *key, struct slice value)
{
    if (strcmp(key, "source") == 0)
        return !slice_skip_nocase(&value, SLICE("file:")) && !slice_skip_nocase(&value, SLICE("env:"));
    return ini_is_kind(section, "proxy") || IS_AMONG(key, "mock_body", "set", "ro", "rw", "folder");
}

static bool condition_takes_variables(const char *key)
{
    const struct condition_kind *kind = condition_kind_of(mismatch_of_key(key));
    return kind && kind->takes_variables;
}

bool loader_admits_variables(struct loader *loader, const struct ini_section *section, const char *key,
                             struct slice value)
{
    struct slice name = variable_first_name(value);
    if (name.len == 0 || ini_is_kind(section, "test") || ini_is_kind(section, "preset") ||
        ini_is_kind(section, "parameter") || ini_is_kind(section, identity_section.name))
        return true;
    if (is_free_text(section, key, ini_unquote(value))) {
        loader_mention(loader, value, key, false);
        return true;
    }
    if (ini_is_kind(section, "credential")) {
        LOADER_ERROR(loader,
                     "{%.*s} cannot be filled in '%s' of credential '%.*s', which is the same for every "
                     "sandbox: write it out, and narrow it for each sandbox in a rule's host or path",
                     SLICE_ARG(name), key, SLICE_ARG(section->name));
        return false;
    }
    if (IS_AMONG(key, "host", "path", "reason", "audience", "content", "impact") ||
        condition_takes_variables(key))
        return true;
    return !loader_refuse_variable(loader, value, loader_printf(loader, "'%s'", key).ptr);
}

void check_mentions(struct loader *loader)
{
    struct policy_loader *state = policy_loader(loader);
    for (size_t i = 0; i < state->mentions.count; i++) {
        const struct mention *mention = &state->mentions.items[i];
        bool is_variable = strings_contain(state->variables, mention->name);
        loader->at = mention->location;
        if (mention->is_in_brief && !is_variable)
            report_unknown_blank(loader, mention->name);
        else if (!mention->is_in_brief && is_variable)
            loader_report_variable(loader, mention->name, loader_printf(loader, "'%s'", mention->key).ptr);
    }
}
