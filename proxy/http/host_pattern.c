#include "keygate/http/host_pattern.h"

#include <libpsl.h>

static bool parse_range(struct slice text, struct host_pattern *pattern)
{
    if (slice_ends_with(text, SLICE("]")) && slice_skip(&text, SLICE("[")))
        text.len--;
    pattern->kind = HOST_RANGE;
    return cidr_parse(text, &pattern->range);
}

static bool is_label_character(char c)
{
    return ascii_is_alnum(c) || c == '-' || c == '_';
}

/* Takes a first label that has one `*` in it. */
static bool take_wildcard(struct slice *name, char label[LABEL_SIZE])
{
    struct slice rest = *name, start = slice_take_while(&rest, is_label_character);
    if (!slice_skip(&rest, SLICE("*")))
        return false;
    size_t len = start.len + 1 + slice_take_while(&rest, is_label_character).len;
    if (len >= LABEL_SIZE || !slice_skip(&rest, SLICE(".")))
        return false;
    for (size_t i = 0; len > 1 && i < len; i++)
        label[i] = ascii_lower(name->ptr[i]);
    *name = rest;
    return true;
}

static bool parse_name(struct slice text, struct host_pattern *pattern)
{
    if (slice_equal(text, SLICE("*"))) {
        pattern->kind = HOST_ANY;
        return true;
    }
    pattern->kind = take_wildcard(&text, pattern->label) ? HOST_BELOW : HOST_EXACT;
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
    if (slice_has(slice_from(host, slice_find(host, SLICE("."))), '*'))
        return "a * may stand only before the first dot, since a later one would match other people's domains";
    return "write a.example, *.a.example, eu-*.a.example, *, an IP address or a range, with :PORT or http:// if needed";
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
    if (pattern->label[0] &&
        psl_is_public_suffix2(psl_builtin(), pattern->name, PSL_TYPE_ICANN | PSL_TYPE_NO_STAR_RULE))
        return FAIL(error, "'%.*s' matches domains that anyone can buy: put a domain's own name after the *",
                    SLICE_ARG(text));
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

/* `text` may have a `*` of its own, which only the pattern's `*` takes. */
static bool label_fits(const char *label, struct slice text)
{
    struct slice end = slice_of(label), start = slice_next(&end, '*');
    return slice_skip(&text, start) && slice_ends_with(text, end);
}

static bool labels_overlap(const char *one, const char *other)
{
    struct slice end = slice_of(one), start = slice_next(&end, '*');
    struct slice other_end = slice_of(other), other_start = slice_next(&other_end, '*');
    return (slice_starts_with(start, other_start) || slice_starts_with(other_start, start)) &&
           (slice_ends_with(end, other_end) || slice_ends_with(other_end, end));
}

static bool wildcard_takes(const struct host_pattern *pattern, const char *name)
{
    if (!pattern->label[0])
        return is_below(name, pattern->name);
    struct slice parent = slice_of(name), first = slice_next(&parent, '.');
    return slice_equal(parent, slice_of(pattern->name)) && label_fits(pattern->label, first);
}

const char *host_pattern_wildcard(const struct host_pattern *pattern)
{
    return pattern->label[0] ? pattern->label : "*";
}

bool host_pattern_names(const struct host_pattern *pattern, const struct host *host)
{
    switch (pattern->kind) {
    case HOST_ANY:
        return true;
    case HOST_EXACT:
        return strcmp(pattern->name, host->name) == 0;
    case HOST_BELOW:
        return wildcard_takes(pattern, host->name);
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

bool host_pattern_names_span(const struct host_pattern *wide, const struct host_pattern *narrow)
{
    if (wide->kind == HOST_ANY || narrow->kind == HOST_ANY)
        return wide->kind == HOST_ANY;
    if (wide->kind == HOST_RANGE || narrow->kind == HOST_RANGE)
        return wide->kind == narrow->kind && wide->range.bits <= narrow->range.bits &&
               cidr_overlaps(&wide->range, &narrow->range);
    bool has_same_name = strcmp(wide->name, narrow->name) == 0;
    if (wide->kind == HOST_EXACT)
        return narrow->kind == HOST_EXACT && has_same_name;
    if (narrow->kind == HOST_EXACT)
        return wildcard_takes(wide, narrow->name);
    if (wide->label[0])
        return has_same_name && label_fits(wide->label, slice_of(narrow->label));
    return has_same_name || is_below(narrow->name, wide->name);
}

bool host_pattern_names_overlap(const struct host_pattern *a, const struct host_pattern *b)
{
    if (a->label[0] && b->label[0])
        return strcmp(a->name, b->name) == 0 && labels_overlap(a->label, b->label);
    return host_pattern_names_span(a, b) || host_pattern_names_span(b, a);
}

static bool any_pair(const struct host_patterns *a, const struct host_patterns *b,
                     bool (*holds)(const struct host_pattern *, const struct host_pattern *))
{
    for (size_t i = 0; i < a->count; i++) {
        for (size_t j = 0; j < b->count; j++) {
            if (holds(&a->items[i], &b->items[j]))
                return true;
        }
    }
    return false;
}

bool host_patterns_share_a_name(const struct host_patterns *a, const struct host_patterns *b)
{
    return any_pair(a, b, host_pattern_names_overlap);
}

static bool share_an_origin(const struct host_pattern *a, const struct host_pattern *b)
{
    return a->tls == b->tls && a->port == b->port && host_pattern_names_overlap(a, b);
}

bool host_patterns_overlap(const struct host_patterns *a, const struct host_patterns *b)
{
    return any_pair(a, b, share_an_origin);
}
