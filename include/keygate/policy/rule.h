/* A compiled rule: its conditions, and what happens to a request that meets them all. */
#pragma once

#include "keygate/base/view.h"
#include "keygate/http/path.h"
#include "keygate/ini/diagnostics.h"
#include "keygate/inspect/inspection.h"
#include "keygate/keys/credential.h"
#include "keygate/policy/conditions.h"

/* From ALLOW on, each is at least as strict as the one before. */
enum decision {
    DECISION_DENY,
    DECISION_ALLOW,
    DECISION_LOG,
    DECISION_TUNNEL,
    DECISION_ASK,
    DECISION_QUEUE,
    DECISION_MOCK,
    DECISIONS
};

static inline bool decision_forwards(enum decision decision)
{
    return decision >= DECISION_ALLOW && decision <= DECISION_TUNNEL;
}

static inline bool decision_needs_person(enum decision decision)
{
    return decision == DECISION_ASK || decision == DECISION_QUEUE;
}

static inline enum decision decision_stricter(enum decision one, enum decision other)
{
    return one == DECISION_DENY || (other != DECISION_DENY && one > other) ? one : other;
}

/* In rising order. */
enum effect { EFFECT_UNSTATED, EFFECT_READ, EFFECT_DRAFT, EFFECT_SUBMIT, EFFECT_IRREVERSIBLE, EFFECTS };

/* What happens to a request that holds a secret. From ALLOW on, each is stricter than the one before. */
enum secret_action { SECRETS_UNSTATED, SECRETS_ALLOW, SECRETS_LOG, SECRETS_MASK, SECRETS_ASK, SECRETS_DENY };

/* A set of these. EXPOSES_STATED marks a rule that gives its own, which may be none. */
enum { EXPOSES_PRIVATE = 1, EXPOSES_UNTRUSTED = 2, EXPOSES_OUTBOUND = 4, EXPOSES_STATED = 8 };

/* The two that mark a sandbox. With both, what it sends out is the third part of the trifecta. */
enum { MARKS = 2, BOTH_MARKS = EXPOSES_PRIVATE | EXPOSES_UNTRUSTED };

const char *decision_name(enum decision decision);
/* NULL for EFFECT_UNSTATED. */
const char *effect_name(enum effect effect);
const char *exposure_name(unsigned exposure);
/* An array of their names. */
json_t *view_exposures(unsigned exposures);
MUST_USE bool effect_parse(struct slice text, enum effect *effect);

/* The group of a preset that lets an agent log in by itself. A profile has it only by naming it. */
#define LOGIN_GROUP "login"

#define EFFECT_WORDS "read, draft, submit or irreversible"

/* Who has an address. What is not known is "" or 0. */
struct whose {
    char country[3];
    uint32_t asn;
};

struct path_pattern {
    struct slice readings[PATH_READINGS];
};

/* What the rest of the program needs to know of a rule's conditions on the body. */
struct body_summary {
    enum protocol protocol; /* whose operations it judges, if any */
    /*
     * Of a rule with `action = mask`: the fields to mask, as json_mask takes them. Such a rule is compiled as
     * a deny, which matches only a request that would get one of them under another name.
     */
    struct slice masked;
    /* The same for rules that ask the same of a body, in any policy. 0 if it asks nothing. */
    uint64_t fingerprint;
};

#define NO_MAX_BODY UINT64_MAX

/* A rate or a count of 0 is no limit. */
struct limits {
    struct rate rate;
    unsigned max_uses;
    uint64_t max_body;
};

/* Where a person who must approve a request is to look. What is empty or NULL is derived. */
struct briefing {
    struct strings audience, content; /* pointers, or phrases with fields in them */
    const char *impact;
};

/* The answer to a request that is mocked. */
struct mock {
    int status; /* 0 for 200 */
    struct slice body;
    const struct replay *replay; /* or NULL */
};

/* A line of the policy, as written. */
struct rule_line {
    const char *key;
    struct slice value;
};

/* What a pattern must be once it is filled, where not every value would do. */
struct demand {
    const struct demand_kind *kind;
    const char *pattern;
    const struct preset_parameter *parameter; /* if it is the value of a service's parameter; or NULL */
};

/* One thing that a filled pattern may have to be, such as a host name. */
struct demand_kind {
    const char *noun; /* ends the error "'...' is no " */
    bool (*is_met)(const struct demand *demand, struct slice values);
};

/* What a rule or a profile needs of a sandbox's values. Each is listed once. */
struct wanted_values {
    struct strings names;
    struct {
        struct demand *items;
        size_t count;
    } demands;
};

/* With no methods it matches any method, and with no paths any path. */
struct rule {
    const char *name;    /* the rules of one of a service's groups share theirs */
    const char *service; /* or NULL */
    struct location location;
    struct {
        struct rule_line *items;
        size_t count;
    } lines;

    _Atomic millis until; /* it can be made final while a job reads it */
    struct wanted_values wanted;
    struct host_patterns hosts;    /* one with a variable stands here for all that it could become */
    struct strings host_templates; /* see rule_host_template() */
    struct strings methods;
    struct {
        struct path_pattern *items;
        size_t count;
    } paths;
    struct {
        struct condition *items;
        size_t count;
    } conditions;   /* those that it has beside the four above, in the order in which they are tried */
    unsigned reads; /* a set of enum reads, of all those */
    unsigned path_ambiguities; /* the steps that change some pattern of its paths */
    struct body_summary body;

    enum decision action;
    struct credentials credentials; /* at most SWAP_USES_MAX */
    struct {
        struct cidr *items;
        size_t count;
    } networks;
    struct limits limits;
    enum effect effect;
    unsigned exposes;
    enum secret_action secrets;
    const char *reason;
    bool allows_websocket, is_quiet, rewrites_page_links, counts_usage;
    int deny_status; /* in place of 403, or 0 */
    struct strings log_query;
    struct briefing briefing;
    struct mock mock;
    bool is_listed;            /* by some profile, of those that have been read so far */
    struct credential capture; /* its name is NULL if the rule captures nothing */
};

struct rules {
    const struct rule **items;
    size_t count;
};

/* What a request of this effect exposes under the rule. NULL stands for a profile's default. */
unsigned rule_exposes(const struct rule *rule, enum effect effect);
/* Of any request that it can match. */
enum effect rule_highest_effect(const struct rule *rule);

/* The data of the rule's condition of that kind, or NULL if it has none. */
const void *rule_condition(const struct rule *rule, const struct condition_kind *kind);

/* The pattern to fill for `hosts.items[i]`, or NULL if that has no variable. */
static inline const char *rule_host_template(const struct rule *rule, size_t i)
{
    return i < rule->host_templates.count ? rule->host_templates.items[i] : NULL;
}

static inline bool rule_reads_body(const struct rule *rule)
{
    return rule->reads & READS_BODY;
}

static inline bool rule_masks(const struct rule *rule)
{
    return rule->body.masked.len > 0;
}

/* As the policy spells it. */
static inline const char *rule_action_name(const struct rule *rule)
{
    return rule_masks(rule) ? "mask" : decision_name(rule->action);
}

static inline bool rule_asks_whose_address(const struct rule *rule)
{
    return rule->reads & READS_ADDRESS;
}

/* Takes NULL, as does the next. */
static inline bool rule_counts_requests(const struct rule *rule)
{
    return rule && (rule->limits.rate.count > 0 || rule->limits.max_uses > 0);
}

static inline bool rule_has_limits(const struct rule *rule)
{
    return rule_counts_requests(rule) || (rule && rule->limits.max_body != NO_MAX_BODY);
}
