#include "dice.h"
#include "support.h"

#include "inspect/json/string_reader.h"

#include "keygate/inspect/json_index.h"

#include <jansson.h>

static const char *const sound[] = { "a",
                                     " ",
                                     "\x7f",
                                     "n",
                                     "\\n",
                                     "\\t",
                                     "\\r",
                                     "\\\"",
                                     "\\\\",
                                     "\\\\\\\\",
                                     "\\\\\\\"",
                                     "\\/",
                                     "\\b",
                                     "\\f",
                                     "\\u00e9",
                                     "\\ud83d\\ude00",
                                     "\xc2\x80",
                                     "\xdf\xbf",
                                     "\xe0\xa0\x80",
                                     "\xe2\x86\x92",
                                     "\xed\x9f\xbf",
                                     "\xef\xbf\xbf",
                                     "\xf0\x90\x80\x80",
                                     "\xf4\x8f\xbf\xbf" };
static const char *const unsound[] = { "\n",
                                       "\x1f",
                                       "\\a",
                                       "\\N",
                                       "\\u00g9",
                                       "\\u12",
                                       "\\\xc3\xa9",
                                       "\\\n",
                                       "\x80",
                                       "\xbf",
                                       "\xc0\x80",
                                       "\xc1\xbf",
                                       "\xc2",
                                       "\xe0\x9f\xbf",
                                       "\xe2\x86",
                                       "\xed\xa0\x80",
                                       "\xf0\x8f\xbf\xbf",
                                       "\xf0\x90\x80",
                                       "\xf4\x90\x80\x80",
                                       "\xf5\x80\x80\x80",
                                       "\xf8\x88\x80\x80\x80",
                                       "\xff",
                                       "\xe2\x86\x92\x92",
                                       "\xe2\xc3\xa9" };

/* Has every reader take `text`, which starts after an opening quote. Gives how far they all got, or 0. */
static size_t read_every_way(const struct buffer *text)
{
    char *exact = malloc(text->len); /* so that reading past the end is caught */
    assert_non_null(exact);
    memcpy(exact, buffer_slice(text).ptr, text->len);
    const char *plainly = json_read_string_plainly(exact, exact + text->len);
    for (enum vectors vectors = VECTORS_NONE; vectors <= VECTORS_256; vectors++) {
        vectors_limit(vectors);
        assert_ptr_equal(json_string_reader()(exact, exact + text->len), plainly);
    }
    size_t len = plainly ? (size_t)(plainly - exact) : 0;
    free(exact);
    return len;
}

static void add_letters(struct buffer *text, size_t count)
{
    while (count-- > 0)
        buffer_add_byte(text, 'z');
}

static void check_at_every_offset(const char *piece, bool is_sound)
{
    for (size_t before = 0; before <= 130; before++) {
        for (size_t after = 0; after <= 66; after += after < 4 ? 1 : 31) {
            struct buffer text = { 0 };
            add_letters(&text, before);
            buffer_add_text(&text, piece);
            add_letters(&text, after);
            buffer_add_byte(&text, '"');
            size_t len = text.len;
            buffer_add_text(&text, "\xff\n\\x\xe2"); /* what follows the string is not its business */
            add_letters(&text, 64);
            CHECK(read_every_way(&text) == (is_sound ? len : 0), piece);
            buffer_free(&text);
        }
    }
}

TEST(each_character_is_judged_alike_wherever_it_lies_in_a_block)
{
    for (size_t i = 0; i < COUNT_OF(sound); i++)
        check_at_every_offset(sound[i], true);
    for (size_t i = 0; i < COUNT_OF(unsound); i++)
        check_at_every_offset(unsound[i], false);
}

TEST(random_strings_are_judged_as_the_plain_reader_and_jansson_judge_them)
{
    struct dice dice = { setting("KEYGATE_SEED", 1) };
    for (size_t round = setting("KEYGATE_ROUNDS", 20000); round > 0; round--) {
        struct buffer text = { 0 };
        buffer_add_byte(&text, '"');
        for (size_t count = roll(&dice, 120); count > 0; count--)
            buffer_add_text(&text, roll(&dice, 100) == 0 ? PICK(&dice, unsound) : PICK(&dice, sound));
        buffer_add_byte(&text, '"');
        buffer_truncate(&text, text.len - (roll(&dice, 10) == 0));
        json_t *theirs = json_loadb(buffer_slice(&text).ptr, text.len, JSON_DECODE_ANY, NULL);
        buffer_consume(&text, 1);
        if (text.len > 0)
            assert_int_equal(read_every_way(&text) == text.len, theirs != NULL);
        json_decref(theirs);
        buffer_free(&text);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the document */
static void check_node(const struct json_index *index, const struct json_node *node, struct slice value)
{
    struct json_cursor cursor = json_enter(value);
    const struct json_node *previous = NULL;
    struct slice item;
    assert_ptr_equal(json_index_find(index, value), node);
    assert_int_equal(json_node_text(index, node).len, value.len);
    JSON_NODE_EACH(each, node) {
        assert_true(json_next(&cursor, &item));
        if (cursor.has_keys)
            assert_true(slice_equal(json_node_key(index, node, previous, each), cursor.key));
        check_node(index, each, item);
        previous = each;
    }
    assert_false(json_next(&cursor, &item));
}

TEST(the_index_has_each_value_and_key_where_a_cursor_finds_it)
{
    struct buffer text = { 0 };
    struct json_index index;
    struct slice root;
    buffer_add_text(&text,
                    "\xef\xbb\xbf { \"a\" : [ 1 , \"}\\\"\" , [ ] , { } , null ] ,\n\"\":{\"\\\"\":-2e3},\"");
    add_letters(&text, 70000);
    buffer_add_text(&text, "\\\"\" : true } ");
    assert_true(json_check(buffer_slice(&text), &root));
    assert_int_equal(json_index_build(&index, buffer_slice(&text), 10), JSON_INDEXED);
    check_node(&index, index.nodes, root);
    json_index_free(&index);

    assert_int_equal(json_index_build(&index, buffer_slice(&text), 9), JSON_TOO_MANY);
    assert_int_equal(json_index_build(&index, SLICE("[1,]"), 10), JSON_MALFORMED);
    assert_null(index.nodes);
    buffer_free(&text);
}

TEST(a_member_is_found_or_doubted_as_it_is_without_the_index)
{
    static const char *const keys[] = { "sevenxx\\u0000",
                                        "eightxxx\\u0000",
                                        "EIGHTXXX",
                                        "eightxxxS",
                                        "",
                                        "s",
                                        "sk",
                                        "Sk",
                                        "sK",
                                        "ski",
                                        "so",
                                        "\\u0073k",
                                        "s\\u006b",
                                        "s\\u004b",
                                        "\xc5\xbfk",
                                        "s\xe2\x84\xaa",
                                        "sk\\u0000x",
                                        "\\u0000",
                                        "\xc3\xa9",
                                        "\\u00e9",
                                        "a\\\\b",
                                        "a\\\"" };
    static const char *const names[] = { "sevenxx", "eightxxx", "eightxxxs", "",     "s",   "sk",
                                         "Sk",      "\xc3\xa9", "\xc5\xbfk", "a\\b", "a\"", "a\\\\b" };
    for (size_t pair = 0; pair < COUNT_OF(keys) * COUNT_OF(keys); pair++) {
        struct buffer text = { 0 };
        struct json_index index;
        buffer_printf(&text, "{\"%s\":1, \"%s\":2}", keys[pair / COUNT_OF(keys)],
                      keys[pair % COUNT_OF(keys)]);
        const char *document = buffer_string(&text);
        assert_int_equal(json_index_build(&index, slice_of(document), 3), JSON_INDEXED);
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            struct json_name name = json_name_of(slice_of(names[i]));
            const struct json_node *member;
            struct slice value;
            bool is_clear = json_member(slice_of(document), name.text, &value);
            CHECK(json_node_member(&index, index.nodes, &name, &member, &(uint64_t){ 0 }) == is_clear,
                  document);
            CHECK(!json_index_lacks_key(&index, &name) || (is_clear && !member), document);
            CHECK(!is_clear || slice_equal(member ? json_node_text(&index, member) : SLICE(""), value),
                  document);
        }
        json_index_free(&index);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_character_is_judged_alike_wherever_it_lies_in_a_block),
        cmocka_unit_test(random_strings_are_judged_as_the_plain_reader_and_jansson_judge_them),
        cmocka_unit_test(the_index_has_each_value_and_key_where_a_cursor_finds_it),
        cmocka_unit_test(a_member_is_found_or_doubted_as_it_is_without_the_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
