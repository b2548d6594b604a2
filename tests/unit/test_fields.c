#include "inspecting.h"

#include "keygate/inspect/fields.h"

#define AS_FORM TYPED("application/x-www-form-urlencoded")
#define AS_MULTIPART TYPED("multipart/form-data; boundary=b")
#define PART(name, rest) "--b\r\nContent-Disposition: form-data; name=\"" name "\"\r\n" rest "\r\n"

/* Values are written with spaces between them: - is missing, # leads a number, {} is a structure, ~ is stray.
 */
struct row {
    const char *field, *body, *outcome;
};

struct listing {
    struct field_visitor visitor;
    struct buffer out;
};

static void list_value(struct field_visitor *visitor, const struct field_value *value)
{
    static const char *const marks[] = {
        [FIELD_MISSING] = "-", [FIELD_TEXT] = "", [FIELD_NUMBER] = "#", [FIELD_STRUCTURE] = "{}"
    };
    struct buffer *out = &CONTAINER_OF(visitor, struct listing, visitor)->out;
    /* A stray that is missing adds nothing to what the expected shape gives. */
    if (value->is_stray && value->kind == FIELD_MISSING)
        return;
    buffer_printf(out, "%s%s%s%.*s", out->len ? " " : "", value->is_stray ? "~" : "", marks[value->kind],
                  SLICE_ARG(value->text));
}

/* A field that starts with a slash is a pointer. */
static struct buffer values_of(const char *line, const char *fields, const char *field, struct slice body)
{
    struct specimen specimen = specimen_of(line, fields, body);
    struct listing listing = { .visitor = { .visit = list_value } };
    struct slice root = { 0 };
    struct obstacle obstacle =
        field[0] == '/' ? inspection_index_json(&specimen.inspection, &root)
                        : form_field_visit(&specimen.inspection, slice_of(field), &listing.visitor);
    if (field[0] == '/' && !obstacle.kind)
        obstacle = json_field_visit(&specimen.inspection, root, slice_of(field), &listing.visitor);
    if (obstacle.kind)
        buffer_truncate(&listing.out, 0);
    buffer_add_text(&listing.out, obstacle_text(obstacle));
    specimen_free(&specimen);
    return listing.out;
}

/* Each row is also the seed of some mutations. */
static void check(const char *line, const char *fields, struct row row)
{
    struct buffer out = values_of(line, fields, row.field, slice_of(row.body));
    check_outcome(&out, row.outcome, line ? line : row.body);
    struct dice dice = { strlen(row.body) };
    for (size_t i = 0; i < MUTATIONS; i++) {
        struct buffer damaged = mutation_of(&dice, slice_of(row.body));
        out = values_of(line, fields, row.field, buffer_slice(&damaged));
        buffer_free(&out);
        buffer_free(&damaged);
    }
}

TEST(a_pointer_gives_the_meaning_of_each_value)
{
    static const struct row rows[] = {
        { "/a", "{\"\\u0061\":\"\\u0078\"}", "x" },
        { "/a", "{\"a\":1e2}", "#100" },
        { "/a", "{\"a\":\"1e2\"}", "1e2" },
        { "/a", "{\"a\":null}", "null" },
        { "/a", "{\"a\":{\"b\":1}}", "{}" },
        { "/a", "{\"b\":{\"a\":1}}", "-" },
        { "/a", "", "-" },
        { "/a/b", "{\"a\":1}", "-" },
        { "/a~1b/~0", "{\"a/b\":{\"~\":true}}", "true" },
        { "/a/1", "{\"a\":[\"x\",\"y\"]}", "y" },
        { "/a/1", "{\"a\":{\"1\":\"y\"}}", "y" },
        { "/a/2", "{\"a\":[\"x\",\"y\"]}", "-" },
        { "/a/*", "{\"a\":[\"x\",2]}", "x #2" },
        { "/a/*", "{\"a\":{\"k\":\"x\",\"l\":\"y\"}}", "x y" },
        { "/a/*", "{\"a\":[]}", "" },
        { "/a/*", "{\"a\":null}", "-" },
        { "/a/*/b", "{\"a\":[{\"b\":\"x\"},{},{\"b\":\"y\"}]}", "x - y" },
        { "/a", "{\"b\":1,\"b\":2,\"B\":3,\"a\":\"x\"}", "x" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check(NULL, AS_JSON, rows[i]);
}

TEST(a_value_in_an_unexpected_shape_is_a_stray)
{
    static const struct row rows[] = {
        { "/a", "{\"a\":[\"x\",\"y\"]}", "{} ~x ~y" },
        { "/a", "{\"a\":[[\"x\"]]}", "{} ~{} ~x" },
        { "/a", "[{\"a\":\"x\"}]", "- ~x" },
        { "/a/*", "{\"a\":\"x\"}", "- ~x" },
        { "/a/*/b", "{\"a\":{\"b\":\"x\"}}", "~x -" },
        { "/a/*/b", "{\"a\":[[[{\"b\":\"x\"}]]]}", "- ~x" },
        { "/a/*/b/*/c", "{\"a\":{\"b\":{\"c\":\"x\"}}}", "~x -" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check(NULL, AS_JSON, rows[i]);
}

TEST(a_doubtful_key_on_the_way_is_unreadable)
{
    static const struct row rows[] = {
        { "/a", "{\"a\":1,\"a\":1}", UNREADABLE },
        { "/a", "{\"A\":1}", UNREADABLE },
        { "/a", "{\"a\\u0000b\":1}", UNREADABLE },
        { "/s", "{\"\\u017f\":1}", UNREADABLE },
        { "/a/b", "{\"a\":{\"b\":1},\"a\":{}}", UNREADABLE },
        { "/a/*/b", "{\"a\":[{\"b\":1},{\"b\":1,\"B\":2}]}", UNREADABLE },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check(NULL, AS_JSON, rows[i]);
}

TEST(nested_strays_take_bounded_work)
{
    struct buffer body = { 0 };
    add_repeated(&body, "{\"a\":", 60);
    buffer_add_text(&body, "1");
    add_repeated(&body, "}", 60);
    struct buffer pointer = { 0 };
    add_repeated(&pointer, "/*/a", 29);
    struct buffer out = values_of(NULL, AS_JSON, buffer_string(&pointer), buffer_slice(&body));
    buffer_free(&pointer);
    CHECK_WRITTEN(&out, UNREADABLE);
    buffer_free(&body);
}

TEST(a_form_gives_every_value_that_a_server_could_see)
{
    static const struct row rows[] = {
        { "to", "a=1&to=x+y%21", "x y!" },
        { "to", "%74o=x&to=y", "x y" },
        { "to", "tot=x&ato=y", "" },
        { "to", "", "" },
        { "to", "to[]=x&to%5B0%5D=y", "~x ~y" },
        { "to", "[to]=x", "~x" },
        { "to", "a=1& to=x", "~x" },
        { "to", "a=1;to=x", "~x" },
        { "to", "to=x;y", "x;y ~x" },
        { "to", "to=x%3By", "x;y" },
        { "to", "TO=x", UNREADABLE },
        { "items[*][price]", "items[0][price]=x&items[0][n]=1&items%5B1%5D%5Bprice%5D=y", "x y" },
        { "items[*][price]", "items[0][PRICE]=x", UNREADABLE },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check(NULL, AS_FORM, rows[i]);
    check(NULL, AS_JSON, (struct row){ "to", "{}", OTHER_TYPE });
    check(NULL, AS_FORM, (struct row){ "/to", "to=x", OTHER_TYPE });
}

TEST(a_value_is_cut_only_at_a_semicolon_that_is_not_escaped)
{
    check(NULL, AS_FORM, (struct row){ "to", "to=x%3By;z", "x;y;z ~x;y" });
}

TEST(a_multipart_form_gives_its_values_as_written)
{
    static const struct row rows[] = {
        { "to", PART("to", "\r\nx+%21") PART("a", "\r\n1") PART("to[]", "\r\ny") "--b--\r\n", "x+%21 ~y" },
        { "to", PART("To", "\r\nx") "--b--\r\n", UNREADABLE },
        { "to", PART("to", "Content-Transfer-Encoding: base64\r\n\r\neA==") "--b--\r\n", UNREADABLE },
        { "to", PART("to", "\r\nx"), UNREADABLE },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check(NULL, AS_MULTIPART, rows[i]);
}

TEST(the_query_may_not_set_the_field_too)
{
    check("POST https://a.test/?a=1", AS_JSON, (struct row){ "/a/b", "{}", UNREADABLE });
    check("POST https://a.test/?a=1", AS_JSON, (struct row){ "/a", "", UNREADABLE });
    check("POST https://a.test/?b=1", AS_JSON, (struct row){ "/a/b", "{}", "-" });
    check("POST https://a.test/?%54o=y", AS_FORM, (struct row){ "to", "to=x", UNREADABLE });
    check("POST https://a.test/?items[1][n]=y", AS_FORM,
          (struct row){ "items[*][price]", "a=1", UNREADABLE });
    check("POST https://a.test/?source[number]=1", AS_FORM, (struct row){ "source*", "a=1", UNREADABLE });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pointer_gives_the_meaning_of_each_value),
        cmocka_unit_test(a_value_in_an_unexpected_shape_is_a_stray),
        cmocka_unit_test(a_doubtful_key_on_the_way_is_unreadable),
        cmocka_unit_test(nested_strays_take_bounded_work),
        cmocka_unit_test(a_form_gives_every_value_that_a_server_could_see),
        cmocka_unit_test(a_value_is_cut_only_at_a_semicolon_that_is_not_escaped),
        cmocka_unit_test(a_multipart_form_gives_its_values_as_written),
        cmocka_unit_test(the_query_may_not_set_the_field_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
