/* The one function that decides a request. It is pure: the proxy and `explain` give it the same inputs. */
#pragma once

#include "keygate/policy/policy.h"

enum effect { EFFECT_READ, EFFECT_DRAFT, EFFECT_SUBMIT, EFFECT_IRREVERSIBLE };

/* The first condition of a rule that a request fails. */
enum mismatch { MISMATCH_NONE, MISMATCH_HOST, MISMATCH_METHOD, MISMATCH_PATH, MISMATCH_QUERY };

/* One way for an origin to understand a request. */
struct reading {
    struct slice method;
    struct slice path;
    unsigned path_steps;
};

/* An address that the request could be sent to. */
struct candidate {
    struct endpoint endpoint;
    bool pinned;  /* it came from [hosts] */
    bool is_ours; /* keygate itself listens there */
};

struct facts {
    struct refusal standing; /* why the sandbox may send nothing at all, if that is so */
    /* NULL before the name is resolved. A verdict that forwards then means that some address could pass. */
    const struct candidate *address;

    /* If set, is told how each rule fares under each reading. */
    void (*trace)(void *context, const struct reading *reading, const struct rule *rule,
                  enum mismatch mismatch);
    void *trace_context;
};

struct verdict {
    enum decision decision;
    struct refusal refusal;  /* DENY */
    const struct rule *rule; /* NULL if none decided */
    enum effect effect;
    /* The credentials that the request may carry: named by the rule, and bound to the origin. */
    const struct credential *granted[SWAP_USES_MAX];
    size_t granted_count;
};

/* A NULL profile, which a reload can leave a sandbox with, allows nothing. */
struct verdict policy_decide(const struct profile *profile, const struct request *request,
                             const struct facts *facts);

/* Whether a CONNECT to this host and port is for a tunnel rule to decide, and so is not intercepted. */
bool policy_tunnels(const struct profile *profile, const struct origin *target);

/* Turns a verdict into a refusal, and keeps its rule and effect for the log. */
void verdict_refuse(struct verdict *verdict, struct refusal refusal);

static inline struct credentials verdict_granted(struct verdict *verdict)
{
    return (struct credentials){ verdict->granted, verdict->granted_count };
}

const char *decision_name(enum decision decision);
const char *effect_name(enum effect effect);
