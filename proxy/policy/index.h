/*
 * Narrows a profile's rules to those whose host and path could fit a request, in a time that does not grow
 * with their number. It is a tree, by host and then by path segment. It may offer a rule too many, but never
 * one too few.
 */
#pragma once

#include "keygate/policy/policy.h"

enum { SHORTLIST_MAX = 128 };

/* Rules in the profile's order. With too many to list, it stands for them all. */
struct shortlist {
    const struct rules *rules;
    bool is_everything;
    size_t count;
    uint32_t offset; /* while a tree is searched: the position of its first rule */
    uint32_t positions[SHORTLIST_MAX];
};

/*
 * Indexes a profile's rules, and moves their list into the arena. NULL if there is no memory, and the list is
 * then empty.
 *
 * Many profiles may list the same long run of rules. Each such run has one tree, which is kept in `shared`.
 */
MUST_USE struct rule_index *rule_index_build(struct rules *rules, struct table *shared, struct arena *arena);
/* Each gives back the memory that is not the arena's. */
void rule_index_free(struct rule_index *index);
void shared_rules_free(struct table *shared);

/* `address` is where the name leads, or NULL. A tunnel has an empty path, and gets all of its host's rules.
 */
void shortlist_find(const struct profile *profile, const struct host *host, const struct ip *address,
                    struct slice path, struct shortlist *shortlist);
void shortlist_everything(const struct profile *profile, struct shortlist *shortlist);

static inline size_t shortlist_position(const struct shortlist *shortlist, size_t i)
{
    return shortlist->is_everything ? i : shortlist->positions[i];
}

static inline const struct rule *shortlist_rule(const struct shortlist *shortlist, size_t i)
{
    return shortlist->rules->items[shortlist_position(shortlist, i)];
}
