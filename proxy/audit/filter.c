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

static void add_in_lower_case(struct buffer *out, struct slice text)
{
    char *room = buffer_reserve(out, text.len);
    for (size_t i = 0; room && i < text.len; i++)
        room[i] = ascii_lower(text.ptr[i]);
    buffer_commit(out, room ? text.len : 0);
}

/* Each word takes linear time, whatever a sandbox has put in the text. */
static bool has_in_either_case(struct slice text, const char *wanted, bool (*has)(struct slice, struct slice))
{
    struct buffer both = { .cap = SIZE_MAX };
    add_in_lower_case(&both, text);
    add_in_lower_case(&both, slice_of(wanted));
    struct slice lowered = buffer_slice(&both);
    bool has_all = !both.failed && has(slice_head(lowered, text.len), slice_from(lowered, text.len));
    buffer_free(&both);
    return has_all;
}

static bool has_each_word(struct slice text, struct slice words)
{
    while (words.len > 0) {
        if (!has_bytes(text, slice_next(&words, ' ')))
            return false;
    }
    return true;
}

/* Only letters and digits are sure to be written as they are, and a URL is put together from several values.
 */
static bool has_runs_of(struct slice text, struct slice wanted)
{
    for (size_t i = 0; i < LOG_WORDS_MAX && wanted.len > 0; i++, wanted = slice_from(wanted, 1)) {
        if (!has_bytes(text, slice_take_while(&wanted, ascii_is_alnum)))
            return false;
    }
    return true;
}

bool log_filter_may_pass(const struct log_filter *filter, struct slice text)
{
    const char *const values[] = { filter->id,   filter->sandbox,  filter->owner, filter->credential,
                                   filter->host, filter->decision, filter->event };
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (!has_runs_of(text, slice_of(values[i])))
            return false;
    }
    return !filter->words || has_in_either_case(text, filter->words, has_runs_of);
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
static size_t place_in(const json_t *line, const char *list, const char *name)
{
    const json_t *used = json_object_get(line, list);
    for (size_t i = 0; i < json_array_size(used); i++) {
        if (slice_equal(slice_of_json(json_array_get(used, i)), slice_of(name)))
            return i;
    }
    return SIZE_MAX;
}

uint64_t logged_key_version(const json_t *line, const char *credential)
{
    const json_t *versions = json_object_get(line, "key_versions");
    return (uint64_t)json_integer_value(json_array_get(versions, place_in(line, "credentials", credential)));
}

/* The shared key and each owner's count their versions apart. */
static bool involves_key(const json_t *line, const struct log_filter *filter)
{
    const char *name = filter->credential;
    uint64_t logged = logged_key_version(line, name);
    if (filter->key_version != 0 && logged != 0)
        return logged == filter->key_version &&
               (place_in(line, "owners_keys", name) != SIZE_MAX) == (filter->owner != NULL);
    return place_in(line, "credentials", name) != SIZE_MAX || text_is(line, "credential", name) ||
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
    bool has_all = has_in_either_case(buffer_slice(&text), words, has_each_word);
    buffer_free(&text);
    return has_all;
}

bool log_filter_matches(const struct log_filter *filter, const json_t *line)
{
    if (filter->sandbox && !involves_sandbox(line, filter->sandbox))
        return false;
    if (filter->owner && !text_is(line, "owner", filter->owner))
        return false;
    if (filter->credential && !involves_key(line, filter))
        return false;
    if (filter->decision && !text_is(line, "decision", filter->decision))
        return false;
    if (filter->event && !text_is(line, "event", filter->event) && !text_is(line, "of", filter->event))
        return false;
    if (filter->id && !text_is(line, "id", filter->id) && !acts_on(line, "pending", filter->id))
        return false;
    if (filter->host && !text_is(line, "host", filter->host))
        return false;
    return !filter->words || has_words(line, filter->words);
}

bool log_filter_has_time_of(const struct log_filter *filter, const json_t *line)
{
    millis time;
    return time_parse(slice_at(line, "time"), &time) && time >= filter->since && time <= filter->until;
}
