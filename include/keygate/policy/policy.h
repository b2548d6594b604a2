/* The compiled policy. It never changes once loaded; a reload makes a new one. */
#pragma once

#include "keygate/base/table.h"
#include "keygate/keys/credential_index.h"
#include "keygate/keys/swap.h"
#include "keygate/policy/identity.h"
#include "keygate/policy/ports.h"
#include "keygate/policy/preset.h"
#include "keygate/policy/price.h"
#include "keygate/policy/rule.h"
#include "keygate/scrub/shapes.h"

#include <stdatomic.h>

enum { PIN_ADDRESSES_MAX = 16 };

struct endpoints {
    struct endpoint *items;
    size_t count;
};

enum source { SOURCE_WRITTEN, SOURCE_FILE, SOURCE_VARIABLE };

/* Appends a value that is written in the policy, or in the file or variable that `key` names there. */
MUST_USE bool source_read(enum source source, const char *written, const char *key, struct buffer *out,
                          struct error *error);

/* A corporate proxy that all connections go through. */
struct parent {
    struct origin origin; /* port 0 if there is none */
    const char *login;    /* a path, a variable's name, or USER:PASSWORD; or NULL */
    enum source login_source;
    bool resolves;
};

/* The admin API and the console over TCP. */
struct admin_settings {
    struct endpoints listen; /* one, or none */
    const char *cert, *key;  /* both, or neither */
    struct origin url;       /* as people reach it; port 0 if that is `listen` itself */
};

/* A webhook's URL is often a secret, so it may be kept outside the policy. */
struct webhook {
    const char *url; /* or the path or the variable that holds it; NULL if there is none */
    enum source source;
    const char *key; /* a path, or NULL for the home's own */
};

/* Where the store is, and what opens it. */
struct store_settings {
    const char *url;             /* of PostgreSQL; NULL for the home's own file */
    struct sourcing master_key;  /* FROM_STORE for the home's own file */
    const char *master_key_line; /* as it was written, or NULL */
    millis lease, retention;
};

/* [proxy]. Paths are absolute; one that is not set is NULL. */
struct settings {
    unsigned line; /* of the section */
    struct endpoints listen;
    const char *listen_cert, *listen_key; /* both, or neither */
    struct store_settings store;
    unsigned workers; /* 0 for one on each core */
    struct strings upstream_ca;
    const char *ca_cert, *ca_key;
    struct endpoints dns;
    struct parent parent;
    struct strings geo;
    const char *prices;
    const char *audit; /* or "stdout" */
    bool audit_group_read;
    millis header_timeout, connect_timeout, idle_timeout, shutdown_timeout, restart_timeout, ask_timeout,
        queue_ttl, run_lease;
    struct webhook notify;
    uint64_t max_inspect, max_memory;
    bool is_confined;
    struct admin_settings admin;
};

/* A line of [hosts]. */
struct pin {
    struct table_entry entry;
    uint16_t port;              /* 0 for 80 and 443 */
    struct endpoints addresses; /* where port 0 is the one that the client asked for */
};

struct services {
    const struct service **items;
    size_t count;
};

struct profile {
    const char *name;
    struct location location;
    struct rules rules;
    enum decision fallback;
    enum decision for_effect[EFFECTS], trifecta; /* the least strict that a request can get */
    enum secret_action secrets;
    enum record_setting { RECORD_BLOCKED, RECORD_NO, RECORD_YES } record;
    struct rate quarantine;
    struct budgets budgets; /* for each sandbox */
    unsigned max_connections;
    struct strings variables;          /* NAME=VALUE */
    struct strings readable, writable; /* in a jail; each is absolute, or starts with ~ */
    struct strings folders;            /* patterns of that form, in which `keygate run` picks this profile */
    struct ports forward, publish;

    /* From its rules. */
    struct credentials credentials; /* each once */
    struct services services;       /* likewise */
    struct wanted_values wanted;
    unsigned path_ambiguities;
    bool has_tunnels, counts_usage;
    struct rule_index *index;
};

struct service {
    const char *name;
    struct location location;
    const struct preset_file *preset; /* NULL where the policy is a preset's own file */
    bool has_preset_file;             /* the preset is not built in, and its name is its path */
    struct rules rules;
    struct wanted_values wanted; /* by its parameters */
    bool counts_usage;
    bool is_faulty;
};

/* A [test]. What it leaves out is NULL, empty or unstated. */
struct policy_test {
    const char *name;
    struct location location;
    const struct profile *profile;
    const char *method, *url, *body, *body_path, *address;
    struct strings headers, pushes, assignments;
    enum effect ceiling;

    const char *decision, *code, *rule;
    enum effect effect;
};

enum { POLICY_DIGEST_LEN = 12 };

struct policy {
    struct settings settings;
    struct credentials credentials;
    struct credential_index credential_index;
    struct rules rules;
    struct {
        const struct profile **items;
        size_t count;
    } profiles;

    struct identities identities;
    struct services services;
    struct {
        const struct policy_test **items;
        size_t count;
    } tests;
    struct {
        const struct written_price **items;
        size_t count;
    } prices;
    struct table listed_prices;
    struct shapes shapes;               /* of secrets: those that are built in, and its own */
    char digest[POLICY_DIGEST_LEN + 1]; /* in hex, of all that the nodes of a fleet should agree on */
    bool has_owners;                    /* some credential is per_owner */
    struct strings files;               /* the main one, then those included, presets and host lists */
    struct strings named_files;         /* every other that it has keygate read or write */
    struct strings source_files;        /* those among them that hold keys, and get replaced */
    struct strings source_arguments;    /* of sources' commands, as paths, though most name no file */
    struct strings judged_headers;      /* the names in all `header` conditions */
    struct strings include_folders;     /* in which an `include` has a pattern */
    struct strings include_patterns;    /* those, as glob(3) takes them */
    size_t pattern_matches;             /* how many files they gave */
    struct digest text_digest;          /* of the bytes of `files` */

    struct table pins, named_services, named_credentials, named_rules, named_profiles, named_tests,
        named_prices, named_secrets, named_issuers, named_identities;
    struct table shared_rules; /* runs of rules that several profiles list; see policy/index.h */
    struct arena arena;
    atomic_uint holders; /* beside its owner */
};

/* Reads the file and those it includes. NULL if there is any error: a policy is never half loaded. */
MUST_USE struct policy *policy_load(const char *path, struct diagnostics *diagnostics);
/* The same, as if it also included `extra`. */
MUST_USE struct policy *policy_load_with(const char *path, const char *extra,
                                         struct diagnostics *diagnostics);
/* The text that a file is to have. */
struct file_text {
    const char *path; /* as in the policy's `files` */
    struct buffer text;
};

/* The same, as if those files had been saved already. */
MUST_USE struct policy *policy_load_edited(const char *path, const struct file_text *edited, size_t count,
                                           struct diagnostics *diagnostics);
/* Whether a service has its preset from this one of the policy's `files`. */
bool policy_has_preset_file(const struct policy *policy, const char *path);
/* Whether its files have changed since it was loaded, or a pattern now includes others. */
bool policy_is_edited(const struct policy *policy);
/* Whether the file can be read, and has no section but [test]. */
bool policy_file_holds_only_tests(const char *path);
/* From text that is already in memory, as if read from `path`. A preset's file gives the examples at its end.
 */
MUST_USE struct policy *policy_compile(const char *path, struct slice text, struct diagnostics *diagnostics);
/* Keeps it until one more policy_free(). Any thread may call both. */
struct policy *policy_hold(struct policy *policy);
void policy_free(struct policy *policy);

/* Each gives NULL if there is none. */
const struct profile *policy_profile(const struct policy *policy, const char *name);
const struct credential *policy_credential(const struct policy *policy, const char *name);
const struct rule *policy_rule(const struct policy *policy, const char *name); /* not a service's */
const struct service *policy_service(const struct policy *policy, const char *name);
const struct pin *policy_pin(const struct policy *policy, const struct origin *origin);

/* Every credential that guards this origin, and perhaps a few more. */
struct credentials policy_credentials_near(const struct policy *policy, const struct origin *origin);

/* Fails with the nearest name that exists. */
MUST_USE bool policy_require_profile(const struct policy *policy, const char *name,
                                     const struct profile **profile, struct error *error);
