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

/* Name, status, wire code, traits, what an agent should do next, and the entry in docs/refusals.md. */
#define REFUSALS(X)                                                                                                                                                             \
    X(BAD_REQUEST, 400, "bad_request", ENDS_CONNECTION, "Correct the request.",                                                                                                 \
      "The HTTP is malformed or ambiguous, method overrides conflict, or a key's place is given twice. "                                                                        \
      "`detail` names the fault.")                                                                                                                                              \
    X(HOST_MISMATCH, 400, "host_mismatch", IS_OFFENCE | ENDS_CONNECTION,                                                                                                        \
      "Name one host in CONNECT, TLS and the request.",                                                                                                                         \
      "CONNECT, SNI, the URL and `Host` do not all name the same host.")                                                                                                        \
    X(AMBIGUOUS_PATH, 400, "ambiguous_path", IS_OFFENCE | ENDS_CONNECTION, "Write the path plainly.",                                                                           \
      "Servers could read the path in ways that the policy decides differently. Under any policy, that "                                                                        \
      "goes for a `.` or `..` segment, a backslash, NUL, overlong UTF-8, a broken escape, and the headers "                                                                     \
      "`X-Original-URL`, `X-Rewrite-URL` and `X-Forwarded-Host`.")                                                                                                              \
    X(TIMEOUT, 408, "timeout", MAY_RETRY | ENDS_CONNECTION, "Send the request without long pauses.",                                                                            \
      "The client passed `header_timeout` or `idle_timeout`.")                                                                                                                  \
    X(TARGET_TOO_LARGE, 414, "too_large", ENDS_CONNECTION, "Shorten the URL.",                                                                                                  \
      "The request's target is over 16 KiB.")                                                                                                                                   \
    X(HEAD_TOO_LARGE, 431, "too_large", ENDS_CONNECTION, "Send fewer or shorter headers.",                                                                                      \
      "The request's head is over 64 KiB or 200 fields.")                                                                                                                       \
    X(PROXY_AUTH_REQUIRED, 407, "proxy_auth_required", 0,                                                                                                                       \
      "Use the proxy URL that `keygate sandbox env` prints.",                                                                                                                   \
      "The client sent no valid proxy login, or its sandbox has been forgotten.")                                                                                               \
    X(NO_RULE, 403, "no_rule", FORBIDS | IS_OFFENCE,                                                                                                                            \
      "Ask the operator for a rule if the task needs this request.",                                                                                                            \
      "No rule matches. `keygate explain ID` shows the nearest one, and `keygate allow ID` adds one.")                                                                          \
    X(DENIED, 403, "denied", FORBIDS | IS_OFFENCE,                                                                                                                              \
      "Do not retry or look for a way round; tell the operator if the task needs it.",                                                                                          \
      "A `deny` rule matches, or the profile denies the effect. Other causes are a WebSocket or TRACE "                                                                         \
      "that the rule does not allow, a batch of MCP calls under a limit, a profile that has left the "                                                                          \
      "policy, and a missing value for a variable.")                                                                                                                            \
    X(SANDBOX_EXPIRED, 403, "sandbox_expired", FORBIDS, "Stop, and ask the operator for a new sandbox.",                                                                        \
      "The sandbox has expired, or its run has ended. Create a new one.")                                                                                                       \
    X(SANDBOX_REVOKED, 403, "sandbox_revoked", FORBIDS, "Stop, and tell the operator.",                                                                                         \
      "The sandbox was revoked. Create a new one.")                                                                                                                             \
    X(PAUSED, 403, "paused", FORBIDS, "Wait for the operator to resume it.",                                                                                                    \
      "The sandbox, the credential or everything is paused, by a command or by quarantine. Use `keygate "                                                                       \
      "resume`.")                                                                                                                                                               \
    X(CREDENTIAL_EXPIRED, 403, "credential_expired", FORBIDS, "Ask the operator to rotate the key.",                                                                            \
      "The key has expired, or was withdrawn at its source. Use `keygate secret rotate` with `--expires`, "                                                                     \
      "or repair the source.")                                                                                                                                                  \
    X(CREDENTIAL_REVOKED, 403, "credential_revoked", FORBIDS,                                                                                                                   \
      "If a new request is refused too, stop using this service and tell the operator.",                                                                                        \
      "The key was revoked, or taken from this sandbox: add a key if need be, and create a new sandbox. "                                                                       \
      "If `secret rotate --cut` ended the request, just send it again.")                                                                                                        \
    X(CREDENTIAL_MISSING, 403, "credential_missing", FORBIDS, "Ask the operator to add the key.",                                                                               \
      "No key is stored, or none for the sandbox's owner. Use `keygate secret add`.")                                                                                           \
    X(CREDENTIAL_NOT_ALLOWED, 403, "credential_not_allowed", FORBIDS | IS_OFFENCE,                                                                                              \
      "Leave the placeholder out, or ask the operator for a rule.",                                                                                                             \
      "The request has a placeholder, but its rule does not name that credential, the credential does not "                                                                     \
      "list the host, or there is no TLS.")                                                                                                                                     \
    X(FOREIGN_CREDENTIAL, 403, "foreign_credential", FORBIDS | IS_OFFENCE,                                                                                                      \
      "Use only the key in this sandbox's environment.",                                                                                                                        \
      "The request has a key that is not this sandbox's placeholder. If you intend that, set `foreign = "                                                                       \
      "allow` on the credential.")                                                                                                                                              \
    X(SECRET_IN_REQUEST, 403, "secret_in_request", FORBIDS,                                                                                                                     \
      "Leave the secret out, and tell a person where you found it.",                                                                                                            \
      "The request holds a key that keygate stores, or a secret of a known shape, so the agent has found it. Rotate it. For a false alarm, see `secrets` and `[secret NAME]`.") \
    X(PRIVATE_ADDRESS, 403, "private_address", FORBIDS | IS_OFFENCE,                                                                                                            \
      "Ask the operator if the task needs this address.",                                                                                                                       \
      "The host has no public address, or is keygate itself. Add `network` to the rule, or a pin in "                                                                           \
      "`[hosts]`.")                                                                                                                                                             \
    X(UNINSPECTABLE_BODY, 403, "uninspectable_body", FORBIDS | IS_OFFENCE | FOR_UNREAD_BODY,                                                                                    \
      "Correct the body.",                                                                                                                                                      \
      "keygate must read the body and cannot, or a GET or HEAD has a body that no rule reads. `detail` "                                                                        \
      "says which.")                                                                                                                                                            \
    X(OVER_MAX_INSPECT, 403, "uninspectable_body", FORBIDS | IS_OFFENCE | FOR_UNREAD_BODY,                                                                                      \
      "Send a smaller body, or tell the operator.",                                                                                                                             \
      "keygate must hold the body, and it is too large. Raise `max_inspect`.")                                                                                                  \
    X(ABOVE_CEILING, 403, "above_ceiling", FORBIDS | IS_OFFENCE,                                                                                                                \
      "Leave this step to a person, and tell them what remains.",                                                                                                               \
      "The request's effect is above the sandbox's ceiling.")                                                                                                                   \
    X(USES_EXHAUSTED, 403, "uses_exhausted", FORBIDS | IS_OFFENCE,                                                                                                              \
      "Do not retry; tell the operator if the task needs more.",                                                                                                                \
      "The sandbox has used up the rule's `max_uses`. Raise it, or create a new sandbox.")                                                                                      \
    X(BUDGET_EXHAUSTED, 403, "budget_exhausted", AWAITS_BODY, "Do not retry; stop, and tell the user.",                                                                         \
      "A `budget` is spent. `detail` says which, and when it renews. Use `keygate sandbox budget`, or raise it in the policy.")                                                 \
    X(UNCOUNTABLE_CALL, 403, "uncountable_call", AWAITS_BODY, "Make ordinary calls that each name a model.",                                                                    \
      "A budget applies, and keygate could not tell what the call costs, as with a batch. `detail` says why.")                                                                  \
    X(NO_PRICE, 403, "no_price", AWAITS_BODY, "Use another model, or ask the operator for a price.",                                                                            \
      "A budget in money applies, and the model has no price. Add a `[price]`, or update the file under `prices`.")                                                             \
    X(TRIFECTA, 403, "trifecta", FORBIDS | IS_OFFENCE,                                                                                                                          \
      "Leave this step to a person, and tell them what remains.",                                                                                                               \
      "The request is outbound, and the sandbox has read private and untrusted data. `detail` names the "                                                                       \
      "two reads.")                                                                                                                                                             \
    X(QUEUED, 403, "queued", FORBIDS,                                                                                                                                           \
      "Do not retry; go on with other work, and tell the user that it waits.",                                                                                                  \
      "The request is stored until a person decides. See `keygate pending`.")                                                                                                   \
    X(REJECTED, 403, "rejected", FORBIDS, "Do not retry or look for a way round.",                                                                                              \
      "A person refused the request. `detail` has their reason.")                                                                                                               \
    X(APPROVAL_TIMEOUT, 403, "approval_timeout", FORBIDS,                                                                                                                       \
      "Tell the user, and send it again only if they say so.", "Nobody decided within `ask_timeout`.")                                                                          \
    X(NO_SUCH_ITEM, 404, "not_found", 0, "Use the status_url that came with `queued`.",                                                                                         \
      "`keygate.internal` has no queued request with that id for this sandbox.")                                                                                                \
    X(NOT_RECORDED, 404, "not_recorded", 0, "Make the requests that were recorded.",                                                                                            \
      "The rule's `mock_har` has no whole response for the request. Record it again.")                                                                                          \
    X(TOO_MANY_WAITING, 429, "rate_limited", AWAITS_BODY, "Wait until a person has decided some.",                                                                              \
      "Too many of the sandbox's requests wait for a person. Decide some.")                                                                                                     \
    X(TOO_MANY_TOKENS, 429, "rate_limited", AWAITS_BODY, "Use a token that you have been given.",                                                                               \
      "The sandbox has too many captured tokens.")                                                                                                                              \
    X(BODY_TOO_LARGE, 413, "too_large", AWAITS_BODY, "Send a smaller body.",                                                                                                    \
      "The body is over the rule's `max_body`.")                                                                                                                                \
    X(RATE_LIMITED, 429, "rate_limited", MAY_RETRY | AWAITS_BODY, "Wait as long as Retry-After says.",                                                                          \
      "The rule's or the credential's `rate` is used up.")                                                                                                                      \
    X(DNS_FAILED, 502, "dns_failed", MAY_RETRY, "Check the host name, or try again.",                                                                                           \
      "The name did not resolve in time. Check it, and `dns`.")                                                                                                                 \
    X(UPSTREAM_UNREACHABLE, 502, "upstream_unreachable", MAY_RETRY, "Try again later.",                                                                                         \
      "No address took the connection, the parent proxy refused, or an HTTP/2 origin turned the request "                                                                       \
      "away unprocessed.")                                                                                                                                                      \
    X(UPSTREAM_TLS, 502, "upstream_tls", 0, "Tell the operator.",                                                                                                               \
      "TLS to the origin failed. For a private CA, set `upstream_ca`. An origin that wants a client "                                                                           \
      "certificate needs a credential with `type = client-certificate`, named in the rule.")                                                                                    \
    X(UPSTREAM_PROTOCOL, 502, "upstream_protocol", 0, "Retry only if it is safe to repeat the request.",                                                                        \
      "The origin closed early or sent invalid HTTP. Or keygate had to scrub, mask, filter or capture "                                                                         \
      "from the response, and could not read it.")                                                                                                                              \
    X(UPSTREAM_TIMEOUT, 504, "upstream_timeout", MAY_RETRY,                                                                                                                     \
      "Retry only if it is safe to repeat the request.",                                                                                                                        \
      "The origin passed `connect_timeout` or `idle_timeout`.")                                                                                                                 \
    X(CREDENTIAL_UNAVAILABLE, 502, "credential_unavailable", MAY_RETRY,                                                                                                         \
      "Try again later, and tell the operator.",                                                                                                                                \
      "The key's source or provider is failing. `keygate secret list` says why, and `keygate reload` "                                                                          \
      "tries again at once.")                                                                                                                                                   \
    X(KEY_ECHOED, 502, "key_echoed", 0, "Tell the operator.",                                                                                                                   \
      "The origin sent a key inside compressed bytes, so keygate ended the response. Only the log shows "                                                                       \
      "this code.")                                                                                                                                                             \
    X(STORE_UNAVAILABLE, 503, "store_unavailable", MAY_RETRY | DISCARDS_KEY,                                                                                                    \
      "Try again later, and tell the operator.",                                                                                                                                \
      "Something that the request needs could not be stored, or this node of a fleet has no lease. Free "                                                                       \
      "some space, repair the store, or use another node.")                                                                                                                     \
    X(AUDIT_UNAVAILABLE, 503, "audit_unavailable", MAY_RETRY, "Try again later, and tell the operator.",                                                                        \
      "The log cannot be written, or its disk is low and this sandbox has logged the most. Free some "                                                                          \
      "space, or repair the path.")                                                                                                                                             \
    X(CERTIFICATE_EXPIRED, 503, "certificate_expired", 0, "Tell the operator.",                                                                                                 \
      "A client gave up its handshake because keygate's CA or `listen_cert` has expired. Only the log "                                                                         \
      "shows this code.")                                                                                                                                                       \
    X(OVERLOADED, 503, "overloaded", MAY_RETRY | ENDS_CONNECTION, "Close idle connections and try again.",                                                                      \
      "The sandbox has reached `max_connections`, or its share of memory, descriptors or held bodies. Or "                                                                      \
      "the server reloaded or stopped while the request waited.")

enum refusal_code {
    REFUSAL_NONE,
#define X(name, ...) REFUSAL_##name,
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
    const char *help; /* its cause and remedy, for the reference */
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
