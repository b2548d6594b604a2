/* Every way in which keygate answers a request itself. */
#pragma once

#include "keygate/base/buffer.h"

/* Name, status, wire code, whether trying again can help, and what an agent should do next. */
#define REFUSALS(X)                                                                                          \
    X(BAD_REQUEST, 400, "bad_request", false, "Correct the request.")                                        \
    X(HOST_MISMATCH, 400, "host_mismatch", false, "Name one host in CONNECT, TLS and the request.")          \
    X(AMBIGUOUS_PATH, 400, "ambiguous_path", false, "Write the path plainly.")                               \
    X(TIMEOUT, 408, "timeout", true, "Send the request without long pauses.")                                \
    X(TARGET_TOO_LARGE, 414, "too_large", false, "Shorten the URL.")                                         \
    X(HEAD_TOO_LARGE, 431, "too_large", false, "Send fewer or shorter headers.")                             \
    X(PROXY_AUTH_REQUIRED, 407, "proxy_auth_required", false,                                                \
      "Use the proxy URL that `keygate sandbox env` prints.")                                                \
    X(NO_RULE, 403, "no_rule", false, "Ask the operator for a rule if the task needs this request.")         \
    X(DENIED, 403, "denied", false,                                                                          \
      "Do not retry or look for a way round; tell the operator if the task needs it.")                       \
    X(SANDBOX_EXPIRED, 403, "sandbox_expired", false, "Stop, and ask the operator for a new sandbox.")       \
    X(SANDBOX_REVOKED, 403, "sandbox_revoked", false, "Stop, and tell the operator.")                        \
    X(PAUSED, 403, "paused", false, "Wait for the operator to resume it.")                                   \
    X(CREDENTIAL_EXPIRED, 403, "credential_expired", false, "Ask the operator to rotate the key.")           \
    X(CREDENTIAL_REVOKED, 403, "credential_revoked", false,                                                  \
      "If a new request is refused too, stop using this service and tell the operator.")                     \
    X(CREDENTIAL_MISSING, 403, "credential_missing", false, "Ask the operator to add the key.")              \
    X(CREDENTIAL_NOT_ALLOWED, 403, "credential_not_allowed", false,                                          \
      "Leave the placeholder out, or ask the operator for a rule.")                                          \
    X(FOREIGN_CREDENTIAL, 403, "foreign_credential", false,                                                  \
      "Use only the key in this sandbox's environment.")                                                     \
    X(SECRET_IN_REQUEST, 403, "secret_in_request", false,                                                    \
      "Leave the key out, and tell a person where you found it.")                                            \
    X(PRIVATE_ADDRESS, 403, "private_address", false, "Ask the operator if the task needs this address.")    \
    X(UNINSPECTABLE_BODY, 403, "uninspectable_body", false, "Correct the body.")                             \
    X(OVER_MAX_INSPECT, 403, "uninspectable_body", false, "Send a smaller body, or tell the operator.")      \
    X(ABOVE_CEILING, 403, "above_ceiling", false,                                                            \
      "Leave this step to a person, and tell them what remains.")                                            \
    X(USES_EXHAUSTED, 403, "uses_exhausted", false,                                                          \
      "Do not retry; tell the operator if the task needs more.")                                             \
    X(TRIFECTA, 403, "trifecta", false, "Leave this step to a person, and tell them what remains.")          \
    X(QUEUED, 403, "queued", false, "Do not retry; go on with other work, and tell the user that it waits.") \
    X(REJECTED, 403, "rejected", false, "Do not retry or look for a way round.")                             \
    X(APPROVAL_TIMEOUT, 403, "approval_timeout", false,                                                      \
      "Tell the user, and send it again only if they say so.")                                               \
    X(NO_SUCH_ITEM, 404, "not_found", false, "Use the status_url that came with `queued`.")                  \
    X(NOT_RECORDED, 404, "not_recorded", false, "Make the requests that were recorded.")                     \
    X(TOO_MANY_WAITING, 429, "rate_limited", false, "Wait until a person has decided some.")                 \
    X(TOO_MANY_TOKENS, 429, "rate_limited", false, "Use a token that you have been given.")                  \
    X(BODY_TOO_LARGE, 413, "too_large", false, "Send a smaller body.")                                       \
    X(RATE_LIMITED, 429, "rate_limited", true, "Wait as long as Retry-After says.")                          \
    X(DNS_FAILED, 502, "dns_failed", true, "Check the host name, or try again.")                             \
    X(UPSTREAM_UNREACHABLE, 502, "upstream_unreachable", true, "Try again later.")                           \
    X(UPSTREAM_TLS, 502, "upstream_tls", false, "Tell the operator.")                                        \
    X(UPSTREAM_PROTOCOL, 502, "upstream_protocol", false, "Retry only if it is safe to repeat the request.") \
    X(UPSTREAM_TIMEOUT, 504, "upstream_timeout", true, "Retry only if it is safe to repeat the request.")    \
    X(CREDENTIAL_UNAVAILABLE, 502, "credential_unavailable", true,                                           \
      "Try again later, and tell the operator.")                                                             \
    X(KEY_ECHOED, 502, "key_echoed", false, "Tell the operator.")                                            \
    X(STORE_UNAVAILABLE, 503, "store_unavailable", true, "Try again later, and tell the operator.")          \
    X(AUDIT_UNAVAILABLE, 503, "audit_unavailable", true, "Try again later, and tell the operator.")          \
    X(CERTIFICATE_EXPIRED, 503, "certificate_expired", false, "Tell the operator.")                          \
    X(OVERLOADED, 503, "overloaded", true, "Close idle connections and try again.")

enum refusal_code {
    REFUSAL_NONE,
#define X(name, status, code, retry, advice) REFUSAL_##name,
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

/* Whether a body was refused because keygate could not read it, and not for anything that it says. */
static inline bool refusal_is_for_unread_body(enum refusal_code code)
{
    return code == REFUSAL_UNINSPECTABLE_BODY || code == REFUSAL_OVER_MAX_INSPECT;
}

struct refusal_kind {
    int status;
    bool retry;
    const char *code; /* NULL for REFUSAL_NONE */
    const char *advice;
};

const struct refusal_kind *refusal_kind(enum refusal_code code);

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
