/* The one function that decides a request. It is pure: the proxy, `explain`, `test` and `diff` all call it.
 */
#pragma once

#include "keygate/inspect/mcp.h"
#include "keygate/policy/grant.h"
#include "keygate/policy/known_ids.h"
#include "keygate/policy/policy.h"

/* The name at which a sandbox can ask keygate itself what it may do. */
#define INTERNAL_HOST "keygate.internal"
#define INTERNAL_PENDING "/pending/"

/* What in a body made a deny rule match, or another rule fail. */
struct culprit {
    uint8_t key;        /* an enum mismatch; MISMATCH_NONE if there is no culprit */
    uint8_t len;        /* of its value; 0 if that is missing, or too long to keep */
    uint16_t condition; /* which of the rule's lines with that key */
    uint32_t at;        /* where the value starts in the inspection's `culprits` */
};

/* How one rule fares. */
struct match {
    enum mismatch mismatch;
    struct obstacle obstacle; /* why the query or the body could not tell, if that is the mismatch */
    bool awaits_address;      /* it would match at some addresses */
    bool is_set_up;           /* git's probe or MCP's own traffic, which does nothing by itself */
    bool bars_set_up;         /* whatever the body shows, it is not such traffic at this URL */
    struct culprit culprit;
};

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
    struct whose whose;
};

/* What a person has said of this very request. */
enum approval {
    APPROVAL_NONE,
    APPROVAL_TO_OPEN, /* a WebSocket, before the trifecta: what goes through it later has not been seen */
    APPROVAL_WHOLE,
};

/* All that a decision may know beside the request and the policy. facts_gather() makes one. */
struct facts {
    millis now;
    struct refusal standing; /* why the sandbox may send nothing at all, if that is so */
    enum effect ceiling;
    struct slice values; /* the sandbox's (see variables.h); the same whenever one `body` is judged */
    unsigned marks;
    enum approval approval;
    bool shows_secret;                 /* it holds one, and `secrets = ask` applies */
    const struct list *grants;         /* the sandbox's, or NULL */
    const struct grant *grant;         /* one that the request has taken already, or NULL */
    const struct known_ids *known_ids; /* the sandbox's, or NULL */
    bool is_run_port;                  /* it is a tunnel to a port that the run forwards or publishes */
    bool is_own;                       /* keygate itself sends it, to a URL that the operator gave */
    /* NULL before the name is resolved. A verdict that forwards then means that some address could pass. */
    const struct candidate *address;
    struct inspection *body; /* NULL if none of it is at hand */
    uint64_t body_bytes;     /* so far */
    /* Set only when a logged request is replayed: the parameters whose values the log lacks, or "*" for all.
     */
    struct slice withheld;
    bool lacks_headers;                        /* they are not known either */
    const struct usage_formats *usage_formats; /* NULL unless the request could really be sent */
    bool has_own_budget;                       /* the sandbox has one beside its profile's */
    bool is_charged;                           /* it is too late to hold it to a budget */

    /* If set, is told how every rule fares under each reading, and the index is not used. */
    void (*trace)(void *context, const struct reading *reading, const struct rule *rule,
                  const struct match *match);
    void *trace_context;
};

enum { MASK_RULES_MAX = 4 };

struct verdict {
    enum decision decision;
    struct refusal refusal; /* DENY */
    /* A denial only for want of this. With more of the body, ask again. */
    enum needs { NEEDS_NOTHING, NEEDS_BODY, NEEDS_QUERY, NEEDS_HEADERS } needs;
    bool awaits_address; /* which rule decides depends on it */

    const struct rule *rule; /* NULL if none decided */
    enum effect effect;
    unsigned exposes;
    enum secret_action secrets;       /* as the rule or the profile states it; see secret_action_for() */
    bool is_guarded;                  /* it is outbound, and the profile guards against the trifecta */
    bool in_trifecta;                 /* and the sandbox has both marks */
    const struct grant *grant;        /* without which it would need a person; or NULL */
    bool is_set_up;                   /* so it counts against no rule's rate or uses */
    bool speaks_mcp;                  /* some rule has `mcp_tool` for this URL */
    const struct credential *capture; /* of a rule that captures tokens at this URL, or NULL */
    const struct rule *masks[MASK_RULES_MAX]; /* those that mask fields at this URL, and then NULLs */
    bool counts_usage;                        /* under some reading of the request, whatever its method */
    bool is_model_call; /* its usage is counted. Under a budget, the body's `model_call` has been read. */
    bool is_internal;   /* keygate answers it */
    /* The credentials that the request may carry: named by the rule, and bound to the origin. */
    const struct credential *credentials[SWAP_USES_MAX];
    size_t credential_count;
};

#define IN_TRIFECTA \
    REFUSE(TRIFECTA, "it could carry data out of a sandbox that has read both private and untrusted data")
#define TOO_LARGE_TO_SHOW \
    REFUSE(OVER_MAX_INSPECT, "a person must see the body, which is larger than max_inspect")
#define NO_TUNNEL_RULE REFUSE(NO_RULE, "no rule allows a tunnel")
#define OVER_MAX_BODY REFUSE(BODY_TOO_LARGE, "the body is larger than the rule's max_body")

/* A NULL profile, which a reload can leave a sandbox with, allows nothing. */
MUST_USE struct verdict policy_decide(const struct profile *profile, const struct request *request,
                                      const struct facts *facts);

/* Whether a CONNECT to this host and port is for a tunnel rule to decide, and so is not intercepted. */
bool policy_tunnels(const struct profile *profile, const struct origin *target, const struct facts *facts);

/* Whether a call of this MCP tool, with some arguments, could pass or be mocked at the request's URL. */
enum tool_offer policy_offer_tool(const struct profile *profile, const struct request *request,
                                  const struct facts *facts, struct slice tool);

/* Turns a verdict into a refusal, and keeps its rule and effect for the log. */
void verdict_refuse(struct verdict *verdict, struct refusal refusal);

/* The rule whose rate and uses the request counts against, or NULL. */
static inline const struct rule *verdict_counting_rule(const struct verdict *verdict)
{
    return rule_counts_requests(verdict->rule) && !verdict->is_set_up ? verdict->rule : NULL;
}

/* A mock reads nothing, unless it replays what was read. */
static inline unsigned verdict_marks(const struct verdict *verdict)
{
    bool replays = verdict->decision == DECISION_MOCK && verdict->rule && verdict->rule->mock.replay;
    return decision_forwards(verdict->decision) || replays ? verdict->exposes & BOTH_MARKS : 0;
}

/* The rule's own words, if they explain this refusal; or NULL. They never explain a body that it could not
 * read. */
static inline const char *verdict_reason(const struct verdict *verdict, enum refusal_code code)
{
    return verdict->rule && !refusal_has(code, FOR_UNREAD_BODY) ? verdict->rule->reason : NULL;
}

/* A quiet rule stands for expected noise, which a body that it could not read may not be. */
static inline bool verdict_is_quiet(const struct verdict *verdict)
{
    return verdict->decision == DECISION_DENY && verdict->rule && verdict->rule->is_quiet &&
           !refusal_has(verdict->refusal.code, FOR_UNREAD_BODY);
}

static inline struct credentials verdict_credentials(struct verdict *verdict)
{
    return (struct credentials){ verdict->credentials, verdict->credential_count };
}
