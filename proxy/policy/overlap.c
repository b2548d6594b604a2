#include "overlap.h"
#include "condition.h"

#include "keygate/base/glob.h"

static bool host_spans(const struct host_pattern *wide, const struct host_pattern *narrow, bool denies)
{
    bool same_service =
        denies
            ? host_pattern_covers_service(wide, &(struct origin){ .port = narrow->port, .tls = narrow->tls })
            : wide->port == narrow->port && wide->tls == narrow->tls;
    return same_service && host_pattern_names_span(wide, narrow);
}

/* The narrow pattern is tried as a path: a `*` in it fits only a `*`, and its `**` as nothing and as many
 * segments. */
static bool path_spans(struct slice wide, struct slice narrow, bool denies)
{
    static const char *const spans[] = { "", "/*", "/*/*/*/*/*/*/*/*/*/*/*/*/*/*/*/*" };
    struct buffer sample = { 0 };
    bool fits = true;
    for (size_t i = 0; i < COUNT_OF(spans) && fits; i++) {
        buffer_truncate(&sample, 0);
        for (struct slice rest = narrow; rest.len > 0;) {
            size_t len = slice_find(rest, SLICE("/**"));
            buffer_printf(&sample, "%.*s%s", SLICE_ARG(slice_head(rest, len)),
                          len < rest.len ? spans[i] : "");
            rest = slice_from(rest, len + 3);
        }
        fits = !sample.failed && glob_match_path(wide, buffer_slice(&sample), denies);
    }
    buffer_free(&sample);
    return fits;
}

/* Whatever the values. So the wide one's variables must lie in segments that both patterns start with. */
static bool path_always_spans(struct slice wide, struct slice narrow, bool denies)
{
    while (slice_has(wide, PATH_DELIMITER)) {
        size_t len = 1 + slice_find(slice_from(wide, 1), SLICE("/"));
        if (!slice_skip(&narrow, slice_head(wide, len)) || (narrow.len > 0 && narrow.ptr[0] != '/'))
            return false;
        wide = slice_from(wide, len);
    }
    struct buffer widest = { 0 };
    while (slice_skip(&narrow, SLICE("/"))) {
        struct slice segment = slice_head(narrow, slice_find(narrow, SLICE("/")));
        narrow = slice_from(narrow, segment.len);
        buffer_add_byte(&widest, '/');
        buffer_add(&widest, slice_has(segment, PATH_DELIMITER) ? SLICE("*/**") : segment);
    }
    bool spans = !widest.failed && path_spans(wide, buffer_slice(&widest), denies);
    buffer_free(&widest);
    return spans;
}

static bool spans_path(const struct rule *wide, struct slice path)
{
    for (size_t i = 0; i < wide->paths.count; i++) {
        if (path_always_spans(wide->paths.items[i].readings[0], path, wide->action == DECISION_DENY))
            return true;
    }
    return wide->paths.count == 0;
}

static bool spans_host(const struct rule *wide, const struct host_pattern *host, const char *template)
{
    for (size_t i = 0; i < wide->hosts.count; i++) {
        const char *own = rule_host_template(wide, i);
        if (own ? template && strcmp(own, template) == 0
                : host_spans(&wide->hosts.items[i], host, wide->action == DECISION_DENY))
            return true;
    }
    return false;
}

bool rule_spans(const struct rule *wide, const struct rule *narrow)
{
    bool spans = (wide->methods.count == 0 || narrow->methods.count > 0) &&
                 (wide->action == DECISION_DENY ||
                  (wide->action == DECISION_TUNNEL) == (narrow->action == DECISION_TUNNEL));
    for (size_t i = 0; spans && wide->methods.count > 0 && i < narrow->methods.count; i++)
        spans = rule_lists_method(wide, slice_of(narrow->methods.items[i]));
    for (size_t i = 0; spans && i < narrow->hosts.count; i++)
        spans = spans_host(wide, &narrow->hosts.items[i], rule_host_template(narrow, i));
    for (size_t i = 0; spans && i < narrow->paths.count; i++)
        spans = spans_path(wide, narrow->paths.items[i].readings[0]);
    return spans && (narrow->paths.count > 0 || spans_path(wide, SLICE("/**")));
}

bool rule_has_finer_conditions(const struct rule *rule)
{
    return rule->conditions.count > 0 || rule->until != NEVER;
}

static bool condition_covers(const struct condition *wide, const struct rule *narrow)
{
    const void *data = rule_condition(narrow, wide->kind);
    return data && wide->kind->covers && wide->kind->covers(wide->data, data);
}

bool rule_covers(const struct rule *wide, const struct rule *narrow)
{
    if (wide->until < narrow->until)
        return false;
    if (rule_reads_body(wide) && wide->body.fingerprint != narrow->body.fingerprint)
        return false;
    for (size_t i = 0; i < wide->conditions.count; i++) {
        const struct condition *condition = &wide->conditions.items[i];
        if (condition->kind->reads != READS_BODY && !condition_covers(condition, narrow))
            return false;
    }
    return rule_spans(wide, narrow);
}
