/* The `host` of a rule or a credential. */
#pragma once

#include "keygate/base/error.h"
#include "keygate/http/host.h"

enum { LABEL_SIZE = 64 };

struct host_pattern {
    enum { HOST_ANY, HOST_EXACT, HOST_BELOW, HOST_RANGE } kind;
    char name[HOST_SIZE];   /* EXACT and BELOW */
    char label[LABEL_SIZE]; /* BELOW: the one label before `name`, with a `*` in it; empty for any labels */
    struct cidr range;      /* RANGE, which covers a single address too */
    uint16_t port;
    bool tls;
    bool port_written, scheme_written;
};

struct host_patterns {
    struct host_pattern *items;
    size_t count;
};

/* [http:// or https://] then a name, *.name, a*b.name, *, an address or a range, then [:PORT]. */
MUST_USE bool host_pattern_parse(struct slice text, struct host_pattern *pattern, struct error *error);

/* Whether the host alone fits, on any port and scheme. */
bool host_pattern_names(const struct host_pattern *pattern, const struct host *host);
/*
 * Whether the origin's scheme and port fit, as a deny rule reads the pattern: one that was not written is
 * any.
 */
bool host_pattern_covers_service(const struct host_pattern *pattern, const struct origin *origin);
/* Whether the origin fits any of the patterns, where an unwritten scheme and port mean TLS on 443. */
bool host_patterns_match(const struct host_patterns *patterns, const struct origin *origin);
/* Whether some host fits both, on any port and scheme. */
bool host_pattern_names_overlap(const struct host_pattern *a, const struct host_pattern *b);
/* Whether every host that fits `narrow` fits `wide`, on any port and scheme. */
bool host_pattern_names_span(const struct host_pattern *wide, const struct host_pattern *narrow);
/* What is written before the dot of a HOST_BELOW. */
const char *host_pattern_wildcard(const struct host_pattern *pattern);
/* Whether some host fits a pattern of each, on any port and scheme. */
bool host_patterns_share_a_name(const struct host_patterns *a, const struct host_patterns *b);
/* Whether some origin matches both. */
bool host_patterns_overlap(const struct host_patterns *a, const struct host_patterns *b);
