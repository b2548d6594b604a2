#include "mutation.h"

#include "keygate/inspect/json_mask.h"
#include "keygate/inspect/json_pick.h"

static struct buffer masked_in_pieces(struct slice text, size_t piece)
{
    struct buffer out = { 0 };
    struct json_mask mask = { .names = SLICE("pin\nlink?sig\n") };
    for (; text.len > 0; text = slice_from(text, piece)) {
        struct slice bytes = slice_head(text, piece);
        char *copy = exact_copy(bytes);
        json_mask_pass(&mask, copy, bytes.len);
        buffer_add(&out, (struct slice){ copy, bytes.len });
        free(copy);
    }
    return out;
}

/* The rows have ' for a double quote. */
static struct buffer requoted(const char *row)
{
    struct buffer out = { 0 };
    for (; *row; row++)
        buffer_add_byte(&out, (char)(*row == '\'' ? '"' : *row));
    return out;
}

TEST(a_named_member_is_masked_however_the_text_is_split)
{
    static const char *const rows[][2] = {
        { "{'pin':'abc','b':'abc'}", "{'pin':'***','b':'abc'}" },
        { "[{'a':{'pin' \n:\t'a\\'b\\\\','pin':''}}]", "[{'a':{'pin' \n:\t'******','pin':''}}]" },
        { "{'\\u0070i\\u006E':'a'}", "{'\\u0070i\\u006E':'*'}" },
        { "{'pin':-12.5e3,'b':1}", "{'pin':0      ,'b':1}" },
        { "{'pin':7}{'pin':'a'}", "{'pin':0}{'pin':'*'}" },
        { "{'pin':null,'b':'c'}", "{'pin':null,'b':'c'}" },
        { "{'pin':{'k':['a}',{'m':12},'b'],'n':true},'b':'c'}",
          "{'pin':{'k':['**',{'m':0 },'*'],'n':true},'b':'c'}" },
        { "{'a':'pin','b':['pin','c'],'pins':'d','Pin':'e'}",
          "{'a':'pin','b':['pin','c'],'pins':'d','Pin':'e'}" },
        { "{'a':'{\\'pin\\':\\'b\\'}'}", "{'a':'{\\'pin\\':\\'b\\'}'}" },
        { "odd ' text \\u12'pin':'abc", "odd ' text \\u12'pin':'***" },
        { "{'link':'/a?sig=bc&d=e','x':'/a?sig=b'}", "{'link':'/a?sig=**&d=e','x':'/a?sig=b'}" },
        { "{'link':'/a?d=e\\u0026sig=b\\u0026f'}", "{'link':'/a?d=e\\u0026sig=********'}" },
        { "{'link':'/sig=a?xsig=b&*=c','link':null}", "{'link':'/sig=a?xsig=b&*=c','link':null}" },
        { "{'link':{'pin':'a'}}", "{'link':{'pin':'*'}}" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer text = requoted(rows[i][0]), expected = requoted(rows[i][1]);
        for (size_t piece = 1; piece <= text.len; piece++) {
            struct buffer out = masked_in_pieces(buffer_slice(&text), piece);
            CHECK_TEXT(buffer_slice(&out), buffer_string(&expected));
            buffer_free(&out);
        }
        buffer_free(&text);
        buffer_free(&expected);
    }
}

TEST(a_value_is_masked_at_any_depth)
{
    struct buffer text = { 0 };
    buffer_add_text(&text, "{\"pin\":");
    add_repeated(&text, "{\"k\":[", 100);
    buffer_add_text(&text, "\"hidden\"");
    add_repeated(&text, "]}", 100);
    buffer_add_text(&text, ",\"b\":\"shown\"}");
    struct buffer out = masked_in_pieces(buffer_slice(&text), 7);
    assert_false(contains(buffer_slice(&out), "hidden"));
    assert_true(contains(buffer_slice(&out), "shown"));
    buffer_free(&text);
    buffer_free(&out);
}

struct collector {
    struct json_picker picker;
    struct buffer picked;
};

static void collect(struct json_picker *picker, struct slice text)
{
    buffer_printf(&CONTAINER_OF(picker, struct collector, picker)->picked, "%.*s;", SLICE_ARG(text));
}

TEST(only_the_strings_at_listed_paths_are_picked)
{
    static const char *const rows[][2] = {
        { "{'a':{'id':'1','b':[{'x':{},'id':'2'},{'id':'3'}],'c':{'id':'4'}},'id':'5'}", "1;2;3;" },
        { "{'a':{'t':'\\',\\'id\\':\\'1','id':7,'u':'2'}}", "" },
        { "{'a/id':'1','a':{'b/id':'2','idx':'3'}}", "" },
        { "{'a':{'id':'1']},'a':{'id':'2'}}", "1;" },
        { "x({'a':{'id':'1'}})", "" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer text = requoted(rows[i][0]);
        for (size_t piece = 1; piece <= text.len; piece++) {
            struct collector collector = { .picker = { .paths = SLICE("\n/a/id\n/a/b/id\n"),
                                                       .pick = collect } };
            for (struct slice rest = buffer_slice(&text); rest.len > 0; rest = slice_from(rest, piece))
                json_picker_pass(&collector.picker, slice_head(rest, piece));
            CHECK_TEXT(buffer_slice(&collector.picked), rows[i][1]);
            buffer_free(&collector.picked);
        }
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_named_member_is_masked_however_the_text_is_split),
        cmocka_unit_test(a_value_is_masked_at_any_depth),
        cmocka_unit_test(only_the_strings_at_listed_paths_are_picked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
