#include "keygate/http/host_pattern.h"

static bool parse_range(struct slice text, struct host_pattern *pattern)
{
    if (slice_ends_with(text, SLICE("]")) && slice_skip(&text, SLICE("[")))
        text.len--;
    pattern->kind = HOST_RANGE;
    return cidr_parse(text, &pattern->range);
}

static bool parse_name(struct slice text, struct host_pattern *pattern)
{
    if (slice_equal(text, SLICE("*"))) {
        pattern->kind = HOST_ANY;
        return true;
    }
    pattern->kind = slice_skip(&text, SLICE("*.")) ? HOST_BELOW : HOST_EXACT;
    struct host host;
    return host_parse(text, &host) && !host.is_ip &&
           slice_to_string(slice_of(host.name), pattern->name, sizeof pattern->name);
}

static const char *hint_for(struct slice host)
{
    struct ip ip;
    struct slice before_slash;
    if (slice_take_until(&host, '/', &before_slash))
        return ip_parse(before_slash, &ip) ? "a range has no address bit set past its prefix length"
                                           : "leave the path out, and put it under 'path'";
    if (slice_has(host, ' '))
        return "separate hosts with commas";
    return "write a.example, *.a.example, *, an IP address or a range, with :PORT or http:// if needed";
}

bool host_pattern_parse(struct slice text, struct host_pattern *pattern, struct error *error)
{
    struct slice rest = text, host;
    bool tls;
    *pattern = (struct host_pattern){ .scheme_written = scheme_take(&rest, &tls) };
    pattern->tls = tls || !pattern->scheme_written;
    if (pattern->scheme_written && slice_ends_with(rest, SLICE("/")))
        rest.len--;

    /* A bare IPv6 address has colons of its own, so try the whole text first. */
    if (!parse_range(rest, pattern)) {
        if (!authority_split(rest, &host, &pattern->port) ||
            !(parse_range(host, pattern) || parse_name(host, pattern)))
            return FAIL(error, "'%.*s' is not a host: %s", SLICE_ARG(text), hint_for(rest));
    }
    pattern->port_written = pattern->port != 0;
    if (!pattern->port_written)
        pattern->port = scheme_port(pattern->tls);
    return true;
}

static bool is_below(const char *name, const char *parent)
{
    struct slice child = slice_of(name), suffix = slice_of(parent);
    return child.len > suffix.len && slice_ends_with(child, suffix) &&
           name[child.len - suffix.len - 1] == '.';
}

bool host_pattern_names(const struct host_pattern *pattern, const struct host *host)
{
    switch (pattern->kind) {
    case HOST_ANY:
        return true;
    case HOST_EXACT:
        return strcmp(pattern->name, host->name) == 0;
    case HOST_BELOW:
        return is_below(host->name, pattern->name);
    case HOST_RANGE:
        return host->is_ip && cidr_contains(&pattern->range, &host->ip);
    }
    return false;
}

bool host_pattern_covers_service(const struct host_pattern *pattern, const struct origin *origin)
{
    return (!pattern->scheme_written || pattern->tls == origin->tls) &&
           (!pattern->port_written || pattern->port == origin->port);
}

bool host_patterns_match(const struct host_patterns *patterns, const struct origin *origin)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const struct host_pattern *pattern = &patterns->items[i];
        if (pattern->tls == origin->tls && pattern->port == origin->port &&
            host_pattern_names(pattern, &origin->host))
            return true;
    }
    return false;
}

bool host_pattern_names_overlap(const struct host_pattern *a, const struct host_pattern *b)
{
    if (a->kind == HOST_ANY || b->kind == HOST_ANY)
        return true;
    if (a->kind == HOST_RANGE || b->kind == HOST_RANGE)
        return a->kind == b->kind && cidr_overlaps(&a->range, &b->range);
    return (a->kind == b->kind && strcmp(a->name, b->name) == 0) ||
           (a->kind == HOST_BELOW && is_below(b->name, a->name)) ||
           (b->kind == HOST_BELOW && is_below(a->name, b->name));
}

bool host_patterns_overlap(const struct host_patterns *a, const struct host_patterns *b)
{
    for (size_t i = 0; i < a->count; i++) {
        for (size_t j = 0; j < b->count; j++) {
            const struct host_pattern *one = &a->items[i], *other = &b->items[j];
            if (one->tls == other->tls && one->port == other->port && host_pattern_names_overlap(one, other))
                return true;
        }
    }
    return false;
}
