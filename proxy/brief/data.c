/*
 * Lists every value of a request's body and query. Conditions refuse what servers could read in two ways;
 * here both readings are kept, since a person is to see them.
 */
#include "builder.h"

#include "keygate/base/encoding.h"
#include "keygate/base/table.h"
#include "keygate/http/query.h"
#include "keygate/inspect/media.h"
#include "keygate/inspect/multipart.h"
#include "keygate/inspect/text.h"
#include "keygate/keys/identity.h"

enum { NAMES_MAX = 10000, KEY_MAX = 200, POINTER_MAX = 600, REPEATS_TOLD_MAX = 3 };
/* Each level of nesting passes over its values again, and the worker does nothing else meanwhile. */
enum { EFFORT_MAX = 8 * 1024 * 1024 };

struct reader {
    struct builder *builder;
    struct buffer pointer, label, value, scratch;
    bool is_in_query, is_doubtful;
    struct table names; /* folded pointers */
    size_t name_count, repeats;
};

struct name {
    struct table_entry entry;
    bool is_in_query;
};

static bool has_room(struct reader *reader)
{
    struct builder *builder = reader->builder;
    bool has = reader->name_count++ < NAMES_MAX && builder->inspection.memo.effort < EFFORT_MAX;
    builder->has_more_data |= !has;
    builder->is_too_dense |= builder->inspection.memo.effort >= EFFORT_MAX;
    return has;
}

static void note_name(struct reader *reader)
{
    struct builder *builder = reader->builder;
    pointer_fold(buffer_slice(&reader->pointer), &reader->scratch);
    struct slice key = builder_keep(builder, &reader->scratch);
    const struct table_entry *earlier = table_find(&reader->names, key);
    struct name *name = earlier ? NULL : arena_alloc(&builder->arena, sizeof *name);
    if (name) {
        name->is_in_query = reader->is_in_query;
        table_add(&reader->names, &name->entry, key);
    } else if (earlier && reader->repeats++ < REPEATS_TOLD_MAX) {
        bool is_in_both = CONTAINER_OF(earlier, struct name, entry)->is_in_query != reader->is_in_query;
        builder_warn(builder, "'%s' is %s. The server may use any of its values.",
                     builder_quote(builder, buffer_slice(&reader->label)),
                     is_in_both ? "set in both the body and the query" : "repeated, or spelled in two ways");
    } else if (earlier) {
        builder_warn(builder, "More fields are repeated.");
    }
}

/* Only a whole placeholder is left out: anything beside it would be text that nobody saw. */
static bool is_placeholder(const struct rule *rule, struct slice value)
{
    for (size_t i = 0; rule && i < rule->credentials.count; i++) {
        struct slice rest = value, found;
        if (slice_skip(&rest, slice_of(rule->credentials.items[i]->prefix)) && rest.len == MINTED_LEN &&
            minted_find(rest, &found) == MINTED_PLACEHOLDER)
            return true;
    }
    return false;
}

static void add_datum(struct reader *reader, struct slice alias)
{
    struct builder *builder = reader->builder;
    struct datum datum = { .alias = alias,
                           .is_in_query = reader->is_in_query,
                           .is_doubtful = reader->is_doubtful };
    datum.value = builder_keep(builder, &reader->value);
    datum.is_shown = is_placeholder(builder->rule, datum.value);
    buffer_add(&reader->scratch, buffer_slice(&reader->pointer));
    datum.pointer = builder_keep(builder, &reader->scratch);
    buffer_add(&reader->scratch, buffer_slice(&reader->label));
    datum.label = builder_keep(builder, &reader->scratch);
    ARENA_PUSH(&builder->arena, &builder->data, datum);
}

static void add_step(struct slice step, struct buffer *pointer)
{
    buffer_add_byte(pointer, '/');
    for (size_t i = 0; i < step.len; i++) {
        char c = step.ptr[i];
        buffer_add(pointer, c == '~' ? SLICE("~0") : c == '/' ? SLICE("~1") : (struct slice){ &c, 1 });
    }
}

static void enter_member(struct reader *reader, const struct json_cursor *cursor, size_t index)
{
    if (!cursor->has_keys) {
        buffer_printf(&reader->pointer, "/%zu", index);
        buffer_printf(&reader->label, "[%zu]", index);
        return;
    }
    json_unescape(cursor->key, &reader->value);
    struct slice key = slice_head(buffer_slice(&reader->value), KEY_MAX);
    add_step(key, &reader->pointer);
    buffer_add_text(&reader->label, reader->label.len > 0 ? "." : "");
    buffer_add(&reader->label, key);
    reader->builder->failed |= reader->value.failed;
    buffer_truncate(&reader->value, 0);
    note_name(reader);
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each level, of at most JSON_DEPTH_MAX */
static void read_json(struct reader *reader, struct slice value)
{
    struct json_cursor cursor = json_enter(value);
    size_t pointer_len = reader->pointer.len, label_len = reader->label.len, count = 0;
    cursor.memo = &reader->builder->inspection.memo;
    for (struct slice each; pointer_len < POINTER_MAX && json_next(&cursor, &each); count++) {
        if (!has_room(reader))
            return;
        enter_member(reader, &cursor, count);
        read_json(reader, each);
        reader->builder->failed |= reader->pointer.failed || reader->label.failed;
        buffer_truncate(&reader->pointer, pointer_len);
        buffer_truncate(&reader->label, label_len);
    }
    if (count > 0 || pointer_len == 0)
        return;
    if (json_opens_with(value, '"'))
        json_write_meaning(value, &reader->value);
    else
        buffer_add(&reader->value, value);
    add_datum(reader, SLICE(""));
}

/* As in a, a[b] and a[b][]. */
static bool has_regular_brackets(struct slice name)
{
    bool is_open = false;
    for (size_t i = 0; i < name.len; i++) {
        char c = name.ptr[i];
        if (c == '[' ? is_open || i == 0 : c == ']' ? !is_open : i > 0 && name.ptr[i - 1] == ']')
            return false;
        is_open = c == '[' || (is_open && c != ']');
    }
    return !is_open;
}

/* Its name is in `label`, and its value in `value`. Most frameworks read a[b] as a member b of a. */
static void add_field(struct reader *reader, bool is_after_semicolon)
{
    buffer_truncate(&reader->label, size_min(reader->label.len, KEY_MAX));
    buffer_truncate(&reader->pointer, 0);
    struct slice name = buffer_slice(&reader->label);
    for (struct slice rest = name; rest.len > 0;) {
        size_t len = 0;
        while (len < rest.len && !ascii_is_one_of(rest.ptr[len], "[]"))
            len++;
        if (len > 0)
            add_step(slice_head(rest, len), &reader->pointer);
        rest = slice_from(rest, len + 1);
    }
    if (slice_find(name, SLICE("[]")) == name.len)
        note_name(reader);
    add_step(name, &reader->scratch);
    reader->is_doubtful = is_after_semicolon || !has_regular_brackets(name);
    add_datum(reader, builder_keep(reader->builder, &reader->scratch));
    reader->builder->failed |= reader->pointer.failed || reader->label.failed;
    buffer_truncate(&reader->label, 0);
}

static void warn_of_override(struct reader *reader, const struct parameter *field)
{
    if (!reader->is_in_query && parameter_overrides_method(field))
        builder_warn(reader->builder, "A field of the form may make the server run another method than %.*s.",
                     SLICE_ARG(reader->builder->request->method));
}

static void read_pairs(struct reader *reader, struct slice pairs)
{
    struct parameter field;
    for (struct query_cursor cursor = { .rest = pairs }; query_next(&cursor, &field) && has_room(reader);) {
        if (field.after_semicolon && !field.has_equals)
            continue;
        percent_decode_form(field.name, &reader->label);
        percent_decode_form(field.value, &reader->value);
        warn_of_override(reader, &field);
        add_field(reader, field.after_semicolon);
    }
}

static bool read_parts(struct reader *reader)
{
    struct builder *builder = reader->builder;
    struct multipart form = multipart_start(builder->request->fields, builder->body);
    for (struct parameter field = { 0 };
         multipart_next(&form, &field.name, &field.value) && has_room(reader);) {
        buffer_add(&reader->label, field.name);
        if (form.gave_file)
            buffer_printf(&reader->value, "(a file of %zu bytes)\n", field.value.len);
        if (!form.gave_file || text_is_plain(field.value))
            buffer_add(&reader->value, field.value);
        else
            buffer_truncate(&reader->value, reader->value.len - (reader->value.len > 0));
        warn_of_override(reader, &field);
        add_field(reader, false);
    }
    if (form.failed || form.has_encoded_part)
        builder_warn(builder,
                     "The form is malformed or has an encoded part, so the server may read other values.");
    return !form.failed;
}

/* Some servers read JSON under any Content-Type, and one text can be both JSON and a form. */
static bool read_body(struct reader *reader)
{
    struct builder *builder = reader->builder;
    enum media media = media_of(builder->request->fields);
    struct slice root;
    bool is_json =
        json_check(builder->body, &root) && (json_opens_with(root, '{') || json_opens_with(root, '['));
    if (is_json)
        read_json(reader, root);
    else if (media == MEDIA_JSON && !json_check(builder->body, &root))
        builder_warn(builder, "The body is not valid JSON, so its fields cannot be read.");
    if (is_json && media != MEDIA_JSON)
        builder_warn(builder, "The body is JSON, but its Content-Type does not say so.");
    buffer_truncate(&reader->label, 0);
    if (media == MEDIA_FORM && (!is_json || slice_has(builder->body, '=')))
        read_pairs(reader, builder->body);
    if (media_is(builder->request->fields, SLICE("multipart/form-data")))
        return read_parts(reader);
    return is_json || media == MEDIA_FORM;
}

static struct reader reader_start(struct builder *builder)
{
    return (struct reader){ .builder = builder, .value.cap = SIZE_MAX, .label.cap = SIZE_MAX };
}

static void reader_free(struct reader *reader)
{
    table_free(&reader->names);
    buffer_free(&reader->pointer);
    buffer_free(&reader->label);
    buffer_free(&reader->value);
    buffer_free(&reader->scratch);
}

void builder_read_data(struct builder *builder)
{
    struct reader reader = reader_start(builder);
    builder->has_fields = builder->body.len > 0 && read_body(&reader);

    /* The query has room of its own, so that a padded body cannot hide it. */
    reader.is_in_query = true;
    reader.name_count = 0;
    builder->inspection.memo.effort = 0;
    read_pairs(&reader, builder->request->query);
    reader_free(&reader);
}

void builder_read_json(struct builder *builder, struct slice root)
{
    struct reader reader = reader_start(builder);
    read_json(&reader, root);
    reader_free(&reader);
}
