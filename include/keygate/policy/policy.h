/* The compiled policy. It never changes once loaded; a reload makes a new one. */
#pragma once

#include "keygate/base/table.h"
#include "keygate/base/units.h"
#include "keygate/http/path.h"
#include "keygate/keys/credential.h"
#include "keygate/keys/swap.h"
#include "keygate/policy/diagnostics.h"

enum { PIN_ADDRESSES_MAX = 16 };

struct endpoints {
    struct endpoint *items;
    size_t count;
};

/* A corporate proxy that all connections go through. */
struct parent {
    struct origin origin; /* port 0 if there is none */
    const char *login;    /* a path, a variable's name, or USER:PASSWORD; or NULL */
    enum { LOGIN_WRITTEN, LOGIN_FILE, LOGIN_VARIABLE } login_source;
    bool resolves;
};

/* [proxy]. Paths are absolute; one that is not set is NULL. */
struct settings {
    unsigned line; /* of the section */
    struct endpoints listen;
    unsigned workers; /* 0 for one on each core */
    struct strings upstream_ca;
    const char *ca_cert, *ca_key;
    struct endpoints dns;
    struct parent parent;
    const char *audit; /* or "stdout" */
    millis header_timeout, connect_timeout, idle_timeout, shutdown_timeout;
    uint64_t max_inspect;
};

/* A line of [hosts]. */
struct pin {
    struct table_entry entry;
    uint16_t port;              /* 0 for 80 and 443 */
    struct endpoints addresses; /* where port 0 is the one that the client asked for */
};

enum decision { DECISION_DENY, DECISION_ALLOW, DECISION_LOG, DECISION_TUNNEL, DECISIONS };

struct path_pattern {
    struct slice readings[PATH_READINGS];
};

struct query_condition {
    struct slice name, pattern;
};

/* An empty list of methods or paths matches any. */
struct rule {
    const char *name;
    struct location location;
    enum decision action;
    struct host_patterns hosts;
    struct strings methods;
    struct {
        struct path_pattern *items;
        size_t count;
    } paths;
    unsigned path_ambiguities; /* the steps that change some pattern */
    struct {
        struct query_condition *items;
        size_t count;
    } queries;
    struct {
        struct cidr *items;
        size_t count;
    } networks;
    struct credentials credentials; /* at most SWAP_USES_MAX */
    bool allows_websocket;
    const char *reason;
};

struct rules {
    const struct rule **items;
    size_t count;
};

struct profile {
    const char *name;
    struct rules rules;
    enum decision fallback;
    unsigned max_connections;
    struct credentials credentials; /* of all its rules, each once */
};

struct policy {
    struct settings settings;
    struct credentials credentials;
    struct rules rules;
    struct {
        const struct profile **items;
        size_t count;
    } profiles;

    struct table pins, named_credentials, named_rules, named_profiles;
    struct arena arena;
};

/* Reads the file and those it includes. NULL if there is any error: a policy is never half loaded. */
MUST_USE struct policy *policy_load(const char *path, struct diagnostics *diagnostics);
/* The same for text that is already in memory, as if read from `path`. */
MUST_USE struct policy *policy_compile(const char *path, struct slice text, struct diagnostics *diagnostics);
void policy_free(struct policy *policy);

/* Each gives NULL if there is none. */
const struct profile *policy_profile(const struct policy *policy, const char *name);
const struct credential *policy_credential(const struct policy *policy, const char *name);
const struct pin *policy_pin(const struct policy *policy, const struct origin *origin);

/* Fails with the nearest name that exists. */
MUST_USE bool policy_require_profile(const struct policy *policy, const char *name,
                                     const struct profile **profile, struct error *error);
