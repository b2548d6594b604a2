/* The values of one field of a URL-encoded or multipart form. */
#include "keygate/inspect/fields.h"

#include "keygate/base/encoding.h"
#include "keygate/base/glob.h"
#include "keygate/http/query.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/media.h"
#include "keygate/inspect/multipart.h"

struct walk {
    struct inspection *inspection;
    struct field_visitor *visitor;
    struct buffer text;
    bool is_ambiguous;
};

static struct walk walk_start(struct inspection *inspection, struct field_visitor *visitor)
{
    return (struct walk){ .inspection = inspection,
                          .visitor = visitor,
                          .text.cap = inspection->limit + BUFFER_DEFAULT_CAP };
}

static struct obstacle walk_finish(struct walk *walk, struct obstacle obstacle)
{
    buffer_free(&walk->text);
    return walk->is_ambiguous ? AMBIGUOUS_KEY
           : obstacle.kind    ? obstacle
                              : inspection_spend(walk->inspection, 0);
}

static enum name_match compare_name(struct walk *walk, const struct parameter *field, struct slice name)
{
    bool is_pattern = slice_has(name, '*');
    enum name_match match = is_pattern ? NAME_RESEMBLES : parameter_is_named(field, name);
    if (match != NAME_RESEMBLES)
        return match;
    buffer_truncate(&walk->text, 0);
    percent_decode_form(field->name, &walk->text);
    struct slice written = buffer_slice(&walk->text);
    while (is_pattern && written.len > 0 && ascii_is_one_of(written.ptr[0], " []"))
        written = slice_from(written, 1);
    if (glob_match_value(name, written))
        return field->after_semicolon || written.len < walk->text.len ? NAME_RESEMBLES : NAME_EQUALS;
    walk->is_ambiguous |= walk->text.failed || glob_match_value_nocase(name, written);
    return is_pattern ? NAME_DIFFERS : NAME_RESEMBLES;
}

static void report_text(struct walk *walk, struct slice value, bool is_escaped, bool is_stray)
{
    buffer_truncate(&walk->text, 0);
    if (is_escaped)
        percent_decode_form(value, &walk->text);
    walk->is_ambiguous |= walk->text.failed;
    walk->visitor->visit(
        walk->visitor,
        &(struct field_value){ FIELD_TEXT, is_escaped ? buffer_slice(&walk->text) : value, is_stray });
}

static void consider(struct walk *walk, const struct parameter *field, struct slice name, bool is_escaped,
                     bool is_stray)
{
    enum name_match match = compare_name(walk, field, name);
    if (match == NAME_DIFFERS)
        return;
    report_text(walk, field->value, is_escaped, is_stray || match != NAME_EQUALS);
    /* Servers that split at a semicolon see only the start of the value. */
    if (is_escaped && slice_has(field->value, ';'))
        report_text(walk, slice_head(field->value, slice_find(field->value, SLICE(";"))), true, true);
}

static struct obstacle visit_pairs(struct inspection *inspection, struct walk *walk, struct slice pairs,
                                   struct slice name, bool is_stray)
{
    struct obstacle obstacle = inspection_spend(inspection, pairs.len / 8);
    struct parameter field;
    for (struct query_cursor cursor = { .rest = pairs }; !obstacle.kind && query_next(&cursor, &field);) {
        obstacle = inspection_spend(inspection, EFFORT_EACH_VALUE + field.name.len +
                                                    (field.after_semicolon ? field.value.len : 0));
        consider(walk, &field, name, true, is_stray);
    }
    return obstacle;
}

/* A part with a file name is no plain field to most servers, and not all of them decode a part's name. */
static struct obstacle visit_parts(struct inspection *inspection, struct walk *walk, struct slice body,
                                   struct slice name)
{
    struct multipart form = multipart_start(inspection->request->fields, body);
    struct obstacle obstacle = inspection_spend(inspection, body.len / 8);
    for (struct parameter field = { 0 };
         !obstacle.kind && multipart_next(&form, &field.name, &field.value);) {
        obstacle = inspection_spend(inspection, 8 * EFFORT_EACH_VALUE);
        consider(walk, &field, name, false,
                 form.gave_file || slice_has(field.name, '%') || slice_has(field.name, '+'));
    }
    bool shows_through =
        inspection->is_decoded && slice_find(inspection->received, form.boundary) < inspection->received.len;
    return form.failed || form.has_encoded_part || shows_through
               ? OBSTACLE(UNREADABLE, "the multipart body is malformed, or has an encoded part")
               : obstacle;
}

/*
 * A server that ignores Content-Encoding reads the compressed bytes as the form, and a gzip header can hold
 * any text. A short body is often stored as it is, and is followed by a few bytes that end the stream.
 */
static struct slice as_sent(const struct inspection *inspection)
{
    enum { ENDING_MAX = 8 };
    struct slice bytes = inspection->is_decoded ? inspection->received : SLICE("");
    size_t len = bytes.len - size_min(bytes.len, ENDING_MAX);
    while (len < bytes.len && bytes.ptr[len] >= ' ')
        len++;
    return slice_has(slice_from(bytes, len), '&') ? bytes : slice_head(bytes, len);
}

/* Lenient parsers take much that is not JSON, so only its start counts. */
static bool opens_as_json(struct slice body)
{
    body = json_skip_space(body);
    while (slice_skip(&body, SLICE("[")))
        body = json_skip_space(body);
    return json_opens_with(body, '{');
}

static struct obstacle check_query(struct inspection *inspection, struct slice name)
{
    struct slice outermost = slice_head(name, slice_find(name, SLICE("[")));
    struct obstacle obstacle = inspection_check_query(inspection, outermost);
    struct walk walk = walk_start(inspection, NULL);
    struct query_cursor cursor = { .rest =
                                       slice_has(outermost, '*') ? inspection->request->query : SLICE("") };
    for (struct parameter each; !obstacle.kind && query_next(&cursor, &each);) {
        if (compare_name(&walk, &each, name) != NAME_DIFFERS || walk.is_ambiguous)
            obstacle = ALSO_IN_QUERY;
    }
    buffer_free(&walk.text);
    return obstacle;
}

struct obstacle form_field_visit(struct inspection *inspection, struct slice name,
                                 struct field_visitor *visitor)
{
    struct fields fields = inspection->request->fields;
    bool is_multipart = media_is(fields, SLICE("multipart/form-data"));
    struct slice content;
    struct obstacle obstacle = check_query(inspection, name);
    if (!obstacle.kind)
        obstacle = inspection_text(inspection, media_of(fields) == MEDIA_FORM || is_multipart,
                                   "a rule reads a form, and the Content-Type is another", &content);
    if (obstacle.kind || content.len == 0)
        return obstacle;

    struct walk walk = walk_start(inspection, visitor);
    if (is_multipart)
        obstacle = visit_parts(inspection, &walk, content, name);
    else if (opens_as_json(content))
        obstacle = OBSTACLE(UNREADABLE, "the body is JSON, but its Content-Type says that it is a form");
    else if (!(obstacle = visit_pairs(inspection, &walk, content, name, false)).kind)
        obstacle = visit_pairs(inspection, &walk, as_sent(inspection), name, true);
    return walk_finish(&walk, obstacle);
}
