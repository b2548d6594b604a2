/* Every way in which keygate answers a request itself. */
#pragma once

#include "keygate/base/buffer.h"

/* What follows from a refusal, beside its status. */
enum refusal_trait {
    MAY_RETRY = 1 << 0,  /* trying again can help */
    IS_OFFENCE = 1 << 1, /* the agent tried what it may not, which counts towards quarantine */
    DISCARDS_KEY =
        1 << 2,           /* a key that is queued for the origin must not leave, whatever that costs others */
    AWAITS_BODY = 1 << 3, /* the answer may wait for the rest of the body, for git or for a recording */
    SHOWS_REASON = 1 << 4,    /* the answer quotes the rule's `reason` */
    ENDS_CONNECTION = 1 << 5, /* what an HTTP/1.1 client sends next may be no request, or has no room */
    FOR_UNREAD_BODY =
        1 << 6, /* keygate could not read the body, and does not object to anything that it says */

    FORBIDS = DISCARDS_KEY | AWAITS_BODY | SHOWS_REASON, /* the request may not go, as opposed to cannot */
};

/* Name, status, wire code, traits, and what an agent should do next. */
#define REFUSALS(X)                                                                                      \
    X(BAD_REQUEST, 400, "bad_request", ENDS_CONNECTION, "Correct the request.")                          \
    X(HOST_MISMATCH, 400, "host_mismatch", IS_OFFENCE | ENDS_CONNECTION,                                 \
      "Name one host in CONNECT, TLS and the request.")                                                  \
    X(AMBIGUOUS_PATH, 400, "ambiguous_path", IS_OFFENCE | ENDS_CONNECTION, "Write the path plainly.")    \
    X(TIMEOUT, 408, "timeout", MAY_RETRY | ENDS_CONNECTION, "Send the request without long pauses.")     \
    X(TARGET_TOO_LARGE, 414, "too_large", ENDS_CONNECTION, "Shorten the URL.")                           \
    X(HEAD_TOO_LARGE, 431, "too_large", ENDS_CONNECTION, "Send fewer or shorter headers.")               \
    X(PROXY_AUTH_REQUIRED, 407, "proxy_auth_required", 0,                                                \
      "Use the proxy URL that `keygate sandbox env` prints.")                                            \
    X(NO_RULE, 403, "no_rule", FORBIDS | IS_OFFENCE,                                                     \
      "Ask the operator for a rule if the task needs this request.")                                     \
    X(DENIED, 403, "denied", FORBIDS | IS_OFFENCE,                                                       \
      "Do not retry or look for a way round; tell the operator if the task needs it.")                   \
    X(SANDBOX_EXPIRED, 403, "sandbox_expired", FORBIDS, "Stop, and ask the operator for a new sandbox.") \
    X(SANDBOX_REVOKED, 403, "sandbox_revoked", FORBIDS, "Stop, and tell the operator.")                  \
    X(PAUSED, 403, "paused", FORBIDS, "Wait for the operator to resume it.")                             \
    X(CREDENTIAL_EXPIRED, 403, "credential_expired", FORBIDS, "Ask the operator to rotate the key.")     \
    X(CREDENTIAL_REVOKED, 403, "credential_revoked", FORBIDS,                                            \
      "If a new request is refused too, stop using this service and tell the operator.")                 \
    X(CREDENTIAL_MISSING, 403, "credential_missing", FORBIDS, "Ask the operator to add the key.")        \
    X(CREDENTIAL_NOT_ALLOWED, 403, "credential_not_allowed", FORBIDS | IS_OFFENCE,                       \
      "Leave the placeholder out, or ask the operator for a rule.")                                      \
    X(FOREIGN_CREDENTIAL, 403, "foreign_credential", FORBIDS | IS_OFFENCE,                               \
      "Use only the key in this sandbox's environment.")                                                 \
    X(SECRET_IN_REQUEST, 403, "secret_in_request", FORBIDS,                                              \
      "Leave the key out, and tell a person where you found it.")                                        \
    X(PRIVATE_ADDRESS, 403, "private_address", FORBIDS | IS_OFFENCE,                                     \
      "Ask the operator if the task needs this address.")                                                \
    X(UNINSPECTABLE_BODY, 403, "uninspectable_body", FORBIDS | IS_OFFENCE | FOR_UNREAD_BODY,             \
      "Correct the body.")                                                                               \
    X(OVER_MAX_INSPECT, 403, "uninspectable_body", FORBIDS | IS_OFFENCE | FOR_UNREAD_BODY,               \
      "Send a smaller body, or tell the operator.")                                                      \
    X(ABOVE_CEILING, 403, "above_ceiling", FORBIDS | IS_OFFENCE,                                         \
      "Leave this step to a person, and tell them what remains.")                                        \
    X(USES_EXHAUSTED, 403, "uses_exhausted", FORBIDS | IS_OFFENCE,                                       \
      "Do not retry; tell the operator if the task needs more.")                                         \
    X(TRIFECTA, 403, "trifecta", FORBIDS | IS_OFFENCE,                                                   \
      "Leave this step to a person, and tell them what remains.")                                        \
    X(QUEUED, 403, "queued", FORBIDS,                                                                    \
      "Do not retry; go on with other work, and tell the user that it waits.")                           \
    X(REJECTED, 403, "rejected", FORBIDS, "Do not retry or look for a way round.")                       \
    X(APPROVAL_TIMEOUT, 403, "approval_timeout", FORBIDS,                                                \
      "Tell the user, and send it again only if they say so.")                                           \
    X(NO_SUCH_ITEM, 404, "not_found", 0, "Use the status_url that came with `queued`.")                  \
    X(NOT_RECORDED, 404, "not_recorded", 0, "Make the requests that were recorded.")                     \
    X(TOO_MANY_WAITING, 429, "rate_limited", AWAITS_BODY, "Wait until a person has decided some.")       \
    X(TOO_MANY_TOKENS, 429, "rate_limited", AWAITS_BODY, "Use a token that you have been given.")        \
    X(BODY_TOO_LARGE, 413, "too_large", AWAITS_BODY, "Send a smaller body.")                             \
    X(RATE_LIMITED, 429, "rate_limited", MAY_RETRY | AWAITS_BODY, "Wait as long as Retry-After says.")   \
    X(DNS_FAILED, 502, "dns_failed", MAY_RETRY, "Check the host name, or try again.")                    \
    X(UPSTREAM_UNREACHABLE, 502, "upstream_unreachable", MAY_RETRY, "Try again later.")                  \
    X(UPSTREAM_TLS, 502, "upstream_tls", 0, "Tell the operator.")                                        \
    X(UPSTREAM_PROTOCOL, 502, "upstream_protocol", 0, "Retry only if it is safe to repeat the request.") \
    X(UPSTREAM_TIMEOUT, 504, "upstream_timeout", MAY_RETRY,                                              \
      "Retry only if it is safe to repeat the request.")                                                 \
    X(CREDENTIAL_UNAVAILABLE, 502, "credential_unavailable", MAY_RETRY,                                  \
      "Try again later, and tell the operator.")                                                         \
    X(KEY_ECHOED, 502, "key_echoed", 0, "Tell the operator.")                                            \
    X(STORE_UNAVAILABLE, 503, "store_unavailable", MAY_RETRY | DISCARDS_KEY,                             \
      "Try again later, and tell the operator.")                                                         \
    X(AUDIT_UNAVAILABLE, 503, "audit_unavailable", MAY_RETRY, "Try again later, and tell the operator.") \
    X(CERTIFICATE_EXPIRED, 503, "certificate_expired", 0, "Tell the operator.")                          \
    X(OVERLOADED, 503, "overloaded", MAY_RETRY | ENDS_CONNECTION, "Close idle connections and try again.")

enum refusal_code {
    REFUSAL_NONE,
#define X(name, status, code, traits, advice) REFUSAL_##name,
    REFUSALS(X)
#undef X
};

/* A code with its cause. A zeroed one means that nothing is wrong. */
struct refusal {
    enum refusal_code code;
    const char *cause; /* a clause that outlives the refusal, and quotes nothing from the request */
};

#define REFUSE(name, why) ((struct refusal){ REFUSAL_##name, (why) })
#define NO_REFUSAL ((struct refusal){ REFUSAL_NONE, NULL })

#define OUT_OF_MEMORY REFUSE(OVERLOADED, "it is out of memory")
#define TOO_MUCH_MEMORY REFUSE(OVERLOADED, "this sandbox's traffic has used up its share of max_memory")

struct refusal_kind {
    int status;
    unsigned traits;
    const char *code; /* NULL for REFUSAL_NONE */
    const char *advice;
};

const struct refusal_kind *refusal_kind(enum refusal_code code);

static inline bool refusal_has(enum refusal_code code, enum refusal_trait trait)
{
    return (refusal_kind(code)->traits & trait) != 0;
}

/* What a refusal's body tells. Parts that are not known are empty. */
struct problem {
    struct refusal refusal;
    int status;
    struct slice subject; /* "GET https://a.example/b" */
    const char *rule;
    const char *reason;    /* the rule's own words */
    struct slice addition; /* whole sentences, such as a person's reason */
    const char *status_url;
    const char *request_id;
    bool sent; /* the origin may have received the request */
};

/* What was blocked, whether anything was sent, and what to do, as plain text. */
void problem_write_detail(const struct problem *problem, struct buffer *out);
/* Writes the application/problem+json body (RFC 9457). */
void problem_write(const struct problem *problem, struct buffer *out);
