/* The canonical request: the text that AWS works out from what it receives, and expects to be signed. */
#include "internal.h"

#include "keygate/base/encoding.h"
#include "keygate/http/query.h"

#include <stdio.h>
#include <stdlib.h>

/* One spelling for all the ways to escape a text. AWS reads + as a space, in a query and in S3's paths. */
static void write_escaped_afresh(struct slice text, const char *keep, struct buffer *out)
{
    struct buffer plain = { 0 };
    percent_decode_form(text, &plain);
    percent_encode(buffer_slice(&plain), keep, out);
    out->failed |= plain.failed;
    buffer_free(&plain);
}

static void drop_last_segment(struct buffer *path)
{
    struct slice text = buffer_slice(path);
    const char *slash = memrchr(text.ptr, '/', text.len);
    if (slash && !path->failed)
        buffer_truncate(path, (size_t)(slash - text.ptr));
}

/* Without empty and dot segments. What is escaped already is escaped a second time. */
static void write_normalised_path(struct slice path, struct buffer *out)
{
    struct buffer kept = { 0 };
    for (struct slice rest = path; rest.len > 0;) {
        struct slice segment = slice_next(&rest, '/');
        if (slice_equal(segment, SLICE(".."))) {
            drop_last_segment(&kept);
        } else if (segment.len > 0 && !slice_equal(segment, SLICE("."))) {
            buffer_add_byte(&kept, '/');
            buffer_add(&kept, segment);
        }
    }
    if (kept.len == 0 || slice_ends_with(path, SLICE("/")))
        buffer_add_byte(&kept, '/');
    percent_encode(buffer_slice(&kept), "/", out);
    out->failed |= kept.failed;
    buffer_free(&kept);
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Lists the parameters as "name value", each with a terminator, and counts them. A space sorts before all
 * that a name can hold, which = does not. */
static size_t list_parameters(struct slice query, struct buffer *list)
{
    struct query_cursor cursor = { .rest = query };
    size_t count = 0;
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        if (parameter.after_semicolon)
            continue;
        write_escaped_afresh(parameter.name, "", list);
        buffer_add_byte(list, ' ');
        write_escaped_afresh(parameter.value, "", list);
        buffer_add_byte(list, '\0');
        count++;
    }
    return count;
}

static void write_sorted_parameters(struct slice list, size_t count, struct buffer *out)
{
    const char **lines = calloc(count, sizeof *lines);
    if (!lines) {
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < count; i++)
        lines[i] = slice_next(&list, '\0').ptr;
    qsort(lines, count, sizeof *lines, compare_lines);
    for (size_t i = 0; i < count; i++) {
        struct slice value = slice_of(lines[i]), name = slice_next(&value, ' ');
        buffer_printf(out, "%s%.*s=%.*s", i > 0 ? "&" : "", SLICE_ARG(name), SLICE_ARG(value));
    }
    free(lines);
}

static void write_query(struct slice query, struct buffer *out)
{
    struct buffer list = { 0 };
    size_t count = list_parameters(query, &list);
    if (list.failed)
        out->failed = true;
    else if (count > 0)
        write_sorted_parameters(buffer_slice(&list), count, out);
    buffer_free(&list);
}

static bool is_claimed(const struct sigv4_claim *claim, struct slice name)
{
    for (struct slice rest = claim->signed_headers; rest.len > 0;) {
        if (slice_equal_nocase(slice_next(&rest, ';'), name))
            return true;
    }
    return false;
}

/* Offers are narrowed after signing, to what the scrubber can read. */
static bool may_change_later(struct slice name)
{
    return slice_has_nocase(name, SLICE("accept-encoding")) ||
           slice_equal_nocase(name, SLICE("sec-websocket-extensions"));
}

static bool is_signed(const struct sigv4_claim *claim, struct slice name)
{
    struct slice rest = name;
    return slice_skip_nocase(&rest, SLICE("x-amz-")) || (is_claimed(claim, name) && !may_change_later(name));
}

static bool sorts_before(struct slice a, struct slice b)
{
    for (size_t i = 0; i < a.len && i < b.len; i++) {
        if (ascii_lower(a.ptr[i]) != ascii_lower(b.ptr[i]))
            return ascii_lower(a.ptr[i]) < ascii_lower(b.ptr[i]);
    }
    return a.len < b.len;
}

/* The values of one name must keep their order, which qsort() does not promise. */
static void insert_sorted(struct fields *sorted, struct field field)
{
    size_t at = sorted->count++;
    for (; at > 0 && sorts_before(field.name, sorted->items[at - 1].name); at--)
        sorted->items[at] = sorted->items[at - 1];
    sorted->items[at] = field;
}

static void write_lower(struct slice name, struct buffer *out)
{
    for (size_t i = 0; i < name.len; i++)
        buffer_add_byte(out, ascii_lower(name.ptr[i]));
}

/* Each run of white space becomes one space, even between quotes. */
static void write_value(struct slice value, struct buffer *out)
{
    value = slice_trim(value);
    for (size_t i = 0; i < value.len; i++) {
        if (!ascii_is_one_of(value.ptr[i], " \t"))
            buffer_add_byte(out, value.ptr[i]);
        else if (!ascii_is_one_of(value.ptr[i - 1], " \t"))
            buffer_add_byte(out, ' ');
    }
}

/* Each line starts with the end of the one before it. */
static void write_sorted_fields(struct fields sorted, struct buffer *out, struct buffer *names)
{
    for (size_t i = 0; i < sorted.count; i++) {
        struct slice name = sorted.items[i].name;
        if (i > 0 && slice_equal_nocase(name, sorted.items[i - 1].name)) {
            buffer_add_byte(out, ',');
        } else {
            buffer_add_text(names, i > 0 ? ";" : "");
            write_lower(name, names);
            buffer_add_byte(out, '\n');
            write_lower(name, out);
            buffer_add_byte(out, ':');
        }
        write_value(sorted.items[i].value, out);
    }
}

/* Host and Content-Length are not among a request's fields: whoever sends it writes them. */
static void write_fields(const struct request *request, const struct sigv4_claim *claim, struct buffer *out,
                         struct buffer *names)
{
    struct field items[FIELDS_MAX + SWAP_USES_MAX + 2];
    struct fields sorted = { items, 0 };
    char length[sizeof "-9223372036854775808"];
    snprintf(length, sizeof length, "%lld", (long long)request->length);
    bool sends_length = request->length > 0 || (request->length == 0 && request->declares_length);

    insert_sorted(&sorted, (struct field){ SLICE("host"), request->authority });
    if (sends_length && is_claimed(claim, SLICE("content-length")))
        insert_sorted(&sorted, (struct field){ SLICE("content-length"), slice_of(length) });
    for (size_t i = 0; i < request->fields.count; i++) {
        if (is_signed(claim, request->fields.items[i].name))
            insert_sorted(&sorted, request->fields.items[i]);
    }
    write_sorted_fields(sorted, out, names);
}

void sigv4_write_canonical(const struct request *request, const struct sigv4_plan *plan,
                           struct slice payload_hash, struct buffer *out, struct buffer *names)
{
    buffer_printf(out, "%.*s\n", SLICE_ARG(request->method));
    if (plan->path_is_key)
        write_escaped_afresh(request->path, "/", out);
    else
        write_normalised_path(request->path, out);
    buffer_add_byte(out, '\n');
    write_query(request->query, out);
    write_fields(request, &plan->claim, out, names);
    buffer_printf(out, "\n\n%.*s\n%.*s", SLICE_ARG(buffer_slice(names)), SLICE_ARG(payload_hash));
    out->failed |= names->failed;
}
