#include "inspecting.h"

#include "keygate/inspect/graphql_fields.h"
#include "keygate/policy/known_ids.h"

struct lister {
    struct graphql_visitor visitor;
    struct inspection *inspection;
    struct buffer out;
    struct obstacle obstacle;
};

/* Writes PARENT.NAME@PATH, and then each scalar. A field's type is its name. */
static bool list_field(struct graphql_visitor *visitor, const struct graphql_field *field, struct slice *type)
{
    struct lister *lister = CONTAINER_OF(visitor, struct lister, visitor);
    struct buffer scalars = { 0 };
    struct graphql_scalar scalar;
    *type = field->name;
    buffer_printf(&lister->out, "%s%.*s.%.*s@%.*s", lister->out.len > 0 ? " " : "", SLICE_ARG(field->parent),
                  SLICE_ARG(field->name), SLICE_ARG(field->path));
    lister->obstacle = graphql_read_arguments(lister->inspection, field, &scalars);
    for (struct slice rest = buffer_slice(&scalars); graphql_take_scalar(&rest, &scalar);)
        buffer_printf(&lister->out, " %.*s%c%.*s", SLICE_ARG(scalar.path), "=:?"[scalar.kind],
                      SLICE_ARG(scalar.text));
    buffer_free(&scalars);
    return !lister->obstacle.kind;
}

static struct buffer list_fields(struct slice body)
{
    struct specimen specimen = specimen_of(NULL, AS_JSON, body);
    struct lister lister = { .visitor.visit = list_field, .inspection = &specimen.inspection };
    struct obstacle obstacle = graphql_visit_fields(&specimen.inspection, &lister.visitor);
    if (obstacle.kind || lister.obstacle.kind) {
        buffer_truncate(&lister.out, 0);
        buffer_add_text(&lister.out, obstacle_text(obstacle.kind ? obstacle : lister.obstacle));
    }
    specimen_free(&specimen);
    return lister.out;
}

TEST(every_field_comes_with_its_path_and_the_values_of_its_arguments)
{
    static const char *const rows[][3] = {
        { "{ x: a { ...F ... on T { c } } } fragment F on T { b }", "null",
          "query.a@/data/x a.b@/data/x/b a.c@/data/x/c" },
        { "mutation { a(i: {b: [1, E], c: {d: true, e: null}}, f: \\\"g\\\") @x(y: 2) }", "{}",
          "mutation.a@/data/a i.b=1 i.b=E i.c.d:true f=g" },
        { "query($v: [T!] = [1] @x, $w: T = {k: 2}, $z: T) { a(v: $v, w: $w, z: $z) }",
          "{\"v\":[{\"k\":\"\\u0041\"}]}", "query.a@/data/a v.k=A w.k=2" },
        { "query A($v: T = 1) { ...F } query B($v: T = 2) { ...F } fragment F on Q { a(v: $v) }", "{}",
          "query.a@/data/a v=1 query.a@/data/a v=2" },
        { "{ a(b: \\\"\\\\u0041\\\", c: \\\"\\\"\\\"d\\\"\\\"\\\") }", "{}", "query.a@/data/a b? c?" },
        { "query($v: T) { a(v: $v) }", "{\"v\":\"a\\u0000\"}", "query.a@/data/a v?" },
        { "query($v: T) { a(v: $v) }", "{\"v\":{\"a.b\":1}}", UNREADABLE },
        { "query($v: T) { a(v: $v) }", "{\"v\":1,\"V\":2}", UNREADABLE },
        { "query($v: T = $v) { a(v: $v) }", "{}", UNREADABLE },
        { "{ a(v: $v) }", "{\"v\":1}", UNREADABLE },
        { "{ a(v) }", "{}", UNREADABLE },
        { "{ a { } }", "{}", UNREADABLE },
        { "{ ...F } fragment F on Q { ...F }", "{}", UNREADABLE },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer body = { 0 };
        buffer_printf(&body, "{\"query\":\"%s\",\"variables\":%s}", rows[i][0], rows[i][1]);
        struct buffer out = list_fields(buffer_slice(&body));
        check_outcome(&out, rows[i][2], rows[i][0]);
        struct dice dice = { body.len };
        for (size_t j = 0; j < MUTATIONS; j++) {
            struct buffer damaged = mutation_of(&dice, buffer_slice(&body));
            out = list_fields(buffer_slice(&damaged));
            CHECK(!slice_equal(buffer_slice(&out), SLICE(UNSEEN)), buffer_string(&damaged));
            buffer_free(&out);
            buffer_free(&damaged);
        }
        buffer_free(&body);
    }
}

TEST(an_id_is_known_for_its_scope_and_origin_until_many_have_followed)
{
    static struct known_ids ids;
    struct origin origin = origin_of("https://a.test"), other = origin_of("https://b.test");
    assert_false(known_ids_have(NULL, 1, &origin, SLICE("first")));
    known_ids_add(&ids, 1, &origin, SLICE("first"));
    assert_false(known_ids_have(&ids, 3, &origin, SLICE("first")));
    assert_false(known_ids_have(&ids, 1, &other, SLICE("first")));
    for (unsigned i = 0; i < 30000; i++) {
        if (i == 300)
            assert_true(known_ids_have(&ids, 1, &origin, SLICE("first")));
        known_ids_add(&ids, 1, &origin, (struct slice){ (const char *)&i, sizeof i });
    }
    assert_false(known_ids_have(&ids, 1, &origin, SLICE("first")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_comes_with_its_path_and_the_values_of_its_arguments),
        cmocka_unit_test(an_id_is_known_for_its_scope_and_origin_until_many_have_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
