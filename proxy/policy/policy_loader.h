/* The state of reading one policy, and how its patterns with {variables} are compiled. */
#pragma once

#include "fill.h"

#include "keygate/ini/loader.h"
#include "keygate/policy/policy.h"

/* A {NAME} in free text. Whether it is meant as a variable is known only once all rules have been read. */
struct mention {
    struct location location;
    const char *key;
    struct slice name;
    bool is_in_brief;
};

/* An item of `include`. */
struct include {
    const char *pattern;
    struct location location;
    bool is_limited; /* to those credentials */
    struct strings credentials;
    struct strings files; /* that it has brought in */
};

struct policy_loader {
    struct loader loader; /* its arena is the policy's */
    struct policy *policy;
    const char *folder;             /* where relative paths start */
    const struct file_text *edited; /* to be read in place of their files */
    size_t edited_count;
    const char *extra; /* one more file to include, or NULL */
    struct {
        struct include *items;
        size_t count;
    } includes;
    struct {
        struct ini_entry *items;
        size_t count;
    } enforce;                      /* its items, as written */
    struct profile enforced;        /* what they come to */
    struct digest digest;           /* of all that the nodes of a fleet should agree on, so far */
    struct ini_sections made;       /* by the services */
    struct ini_sections own_preset; /* if the policy is a preset's file: its templates */
    struct arena scratch;           /* holds the list of rules of the profile being read */
    struct rule *rule;              /* the one being read */
    struct wanted_values *wanted;   /* of the rule or service being read */
    struct strings variables;       /* the names of all so far */
    struct {
        struct mention *items;
        size_t count;
    } mentions;
};

/* The rest of the state, for a loader that is reading a policy. */
static inline struct policy_loader *policy_loader(struct loader *loader)
{
    return CONTAINER_OF(loader, struct policy_loader, loader);
}

/* The policy being read. */
static inline struct policy *loader_policy(struct loader *loader)
{
    return policy_loader(loader)->policy;
}

/* Turns a pattern as it was written into one that fill.h takes, and adds its variables to `wanted`. */
struct slice loader_compile_variables(struct loader *loader, struct slice pattern, enum delimiter delimiter);
/* The same, for a pattern that not every value suits. `parameter` may be NULL. */
const char *loader_demand(struct loader *loader, const struct demand_kind *kind, struct slice pattern,
                          const struct preset_parameter *parameter);
/* The pattern with a letter in place of each variable, by which the rest of it can be checked. */
struct slice loader_sample(struct loader *loader, struct slice pattern);
/* Reports that the variable cannot be filled in `where`, and lists the keys in which one can. */
void loader_report_variable(struct loader *loader, struct slice name, const char *where);
/* Reports the first variable in `text` in that way, and returns whether there was one. */
bool loader_refuse_variable(struct loader *loader, struct slice text, const char *where);
/* Adds to `wanted` whatever of `more` it lacks. */
void loader_want_also(struct loader *loader, struct wanted_values *wanted, const struct wanted_values *more);
/* Reads an item of a rule's `host`, which may have variables, into the struct rule. */
value_reader read_rule_host;
