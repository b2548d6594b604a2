#include "keygate/audit/filter.h"

#include "keygate/base/view.h"
#include "keygate/http/request.h"

struct log_range log_filter_range(const struct log_filter *filter)
{
    struct log_range range = log_range_between(filter->since, filter->until);
    log_range_require_id(&range, slice_of(filter->id));
    return range;
}

static bool has_bytes(struct slice text, struct slice part)
{
    return part.len == 0 || slice_find(text, part) < text.len;
}

/* memchr() finds the candidates many times faster than a comparison at each byte would. */
static bool has_after_initial(struct slice text, char initial, struct slice rest)
{
    for (struct slice skipped; slice_take_until(&text, initial, &skipped);) {
        if (slice_equal_nocase(slice_head(text, rest.len), rest))
            return true;
    }
    return false;
}

static bool has_in_either_case(struct slice text, struct slice part)
{
    if (part.len == 0)
        return true;
    char lower = ascii_lower(part.ptr[0]), upper = ascii_upper(part.ptr[0]);
    return has_after_initial(text, lower, slice_from(part, 1)) ||
           (upper != lower && has_after_initial(text, upper, slice_from(part, 1)));
}

/* Only letters and digits are sure to be written as they are, and a URL is put together from several values.
 */
static bool has_runs_of(struct slice text, const char *wanted, bool (*has)(struct slice, struct slice))
{
    for (struct slice rest = slice_of(wanted); rest.len > 0; rest = slice_from(rest, 1)) {
        if (!has(text, slice_take_while(&rest, ascii_is_alnum)))
            return false;
    }
    return true;
}

bool log_filter_may_pass(const struct log_filter *filter, struct slice text)
{
    const char *const values[] = { filter->id,   filter->sandbox,  filter->owner, filter->credential,
                                   filter->host, filter->decision, filter->event };
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (!has_runs_of(text, values[i], has_bytes))
            return false;
    }
    return has_runs_of(text, filter->words, has_in_either_case);
}

/* Whether an `admin` line is about this thing, as in secret.revoke of `name`. */
static bool acts_on(const json_t *line, const char *kind, const char *name)
{
    struct slice action = slice_of(text_at(line, "action"));
    return slice_equal(slice_next(&action, '.'), slice_of(kind)) && text_is(line, "target", name);
}

/* An alarm's target is the sandbox whose placeholder has leaked. */
static bool involves_sandbox(const json_t *line, const char *name)
{
    return text_is(line, "sandbox", name) || acts_on(line, "sandbox", name) ||
           (text_is(line, "event", "alarm") && text_is(line, "target", name));
}

/* SIZE_MAX if the line does not list it. */
static size_t place_of_credential(const json_t *line, const char *name)
{
    const json_t *used = json_object_get(line, "credentials");
    for (size_t i = 0; i < json_array_size(used); i++) {
        if (slice_equal(slice_of_json(json_array_get(used, i)), slice_of(name)))
            return i;
    }
    return SIZE_MAX;
}

uint64_t logged_key_version(const json_t *line, const char *credential)
{
    const json_t *versions = json_object_get(line, "key_versions");
    return (uint64_t)json_integer_value(json_array_get(versions, place_of_credential(line, credential)));
}

static bool involves_key(const json_t *line, const char *name, uint64_t version)
{
    uint64_t logged = logged_key_version(line, name);
    if (version != 0 && logged != 0)
        return logged == version;
    return place_of_credential(line, name) != SIZE_MAX || text_is(line, "credential", name) ||
           text_is(line, "placeholder_of", name) || acts_on(line, "secret", name) ||
           acts_on(line, "credential", name);
}

void logged_write_url(const json_t *line, struct buffer *out)
{
    struct slice scheme = slice_at(line, "scheme"), host = slice_at(line, "host");
    json_int_t port = json_integer_value(json_object_get(line, "port"));
    buffer_printf(out, slice_has(host, ':') ? "%.*s%s[%.*s]" : "%.*s%s%.*s", SLICE_ARG(scheme),
                  scheme.ptr ? "://" : "", SLICE_ARG(host));
    if (!scheme.ptr || port != scheme_port(slice_equal(scheme, SLICE("https"))))
        buffer_printf(out, ":%lld", port);
    buffer_add(out, slice_at(line, "path"));
}

static void add_string(struct buffer *text, const json_t *value)
{
    buffer_add_byte(text, ' ');
    buffer_add(text, slice_of_json(value));
}

/* The chain and the time are left out, since a short number would be found in them by chance. */
static bool has_words(const json_t *line, const char *words)
{
    struct buffer text = { 0 };
    json_t *members = (json_t *)line; /* jansson iterates over no constant object */
    if (slice_at(line, "host").ptr)
        logged_write_url(line, &text);
    for (void *each = json_object_iter(members); each; each = json_object_iter_next(members, each)) {
        const char *name = json_object_iter_key(each);
        const json_t *value = json_object_iter_value(each);
        if (strcmp(name, "chain") != 0 && strcmp(name, "time") != 0)
            add_string(&text, value);
        for (size_t i = 0; i < json_array_size(value); i++)
            add_string(&text, json_array_get(value, i));
    }
    bool has_all = true;
    for (struct slice rest = slice_of(words); has_all && rest.len > 0;)
        has_all = has_in_either_case(buffer_slice(&text), slice_next(&rest, ' '));
    buffer_free(&text);
    return has_all;
}

bool log_filter_matches(const struct log_filter *filter, const json_t *line)
{
    return (!filter->sandbox || involves_sandbox(line, filter->sandbox)) &&
           (!filter->owner || text_is(line, "owner", filter->owner)) &&
           (!filter->credential || involves_key(line, filter->credential, filter->key_version)) &&
           (!filter->decision || text_is(line, "decision", filter->decision)) &&
           (!filter->event || text_is(line, "event", filter->event) || text_is(line, "of", filter->event)) &&
           (!filter->id || text_is(line, "id", filter->id) || acts_on(line, "pending", filter->id)) &&
           (!filter->host || text_is(line, "host", filter->host)) &&
           (!filter->words || has_words(line, filter->words));
}

bool log_filter_has_time_of(const struct log_filter *filter, const json_t *line)
{
    millis time;
    return time_parse(slice_at(line, "time"), &time) && time >= filter->since && time <= filter->until;
}
