#include "support.h"

#include "keygate/http/h1_body.h"

/* Reads a body that arrives in two pieces, up to its last piece. Trailers are appended to the content. */
static struct h1_piece read_body(struct h1_body body, struct slice *rest, size_t split,
                                 struct buffer *content)
{
    struct slice arrived = slice_head(*rest, split);
    for (;;) {
        size_t before = arrived.len;
        struct h1_piece piece = h1_body_next(&body, &arrived);
        *rest = slice_from(*rest, before - arrived.len);
        buffer_add(content, piece.bytes);
        if (piece.kind == H1_PIECE_NONE && arrived.len < rest->len)
            arrived = *rest;
        else if (piece.kind != H1_PIECE_DATA)
            return piece;
    }
}

TEST(every_split_gives_the_same_content_and_leaves_the_next_message)
{
    static const struct {
        int64_t length;
        const char *wire, *content;
    } rows[] = {
        { 5, "helloNEXT", "hello" },
        { 0, "NEXT", "" },
        { LENGTH_UNKNOWN, "2\r\nhe\r\n00A;x=\"y\"\r\n0\r\n\r\n56789\r\n0\r\nA: b\r\n\r\nNEXT",
          "he0\r\n\r\n56789A: b\r\n\r\n" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (size_t split = 0; split <= strlen(rows[i].wire); split++) {
            struct slice rest = slice_of(rows[i].wire);
            struct buffer content = { 0 };
            struct h1_body body = h1_body_start(rows[i].length, rows[i].length == LENGTH_UNKNOWN);
            assert_int_equal(read_body(body, &rest, split, &content).kind, H1_PIECE_END);
            CHECK_WRITTEN(&content, rows[i].content);
            CHECK_TEXT(rest, "NEXT");
        }
    }
}

TEST(malformed_chunks_are_refused_wherever_they_are_split)
{
    static const char *const rows[] = { "+3\r\n",
                                        "-1\r\n",
                                        "0x3\r\n",
                                        " 3\r\n",
                                        "3 x\r\n",
                                        "\r\n",
                                        "3\n",
                                        "3;a\nb\r\n",
                                        "3;a\rb\r\n",
                                        "3\r\nabcX\r\n",
                                        "3\r\nabc\n",
                                        "3\r\nabc\rX",
                                        "10000000000000003\r\n",
                                        "ffffffffffffffff\r\n",
                                        "0\r\n\n",
                                        "0\r\nGET / HTTP/1.1\r\n\r\n" };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (size_t split = 0; split <= strlen(rows[i]); split++) {
            struct slice rest = slice_of(rows[i]);
            struct buffer content = { 0 };
            CHECK(read_body(h1_body_start(LENGTH_UNKNOWN, true), &rest, split, &content).kind ==
                      H1_PIECE_ERROR,
                  rows[i]);
            buffer_free(&content);
        }
    }
}

TEST(trailers_lose_their_framing_fields)
{
    struct field storage[FIELDS_MAX];
    struct fields trailers = { .items = storage };
    struct buffer out = { 0 };
    h1_parse_trailers(SLICE("Content-Length: 5\r\nA: b\r\n\r\n"), &trailers);
    h1_write_last_chunk(trailers, &out);
    CHECK_WRITTEN(&out, "0\r\nA: b\r\n\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_split_gives_the_same_content_and_leaves_the_next_message),
        cmocka_unit_test(malformed_chunks_are_refused_wherever_they_are_split),
        cmocka_unit_test(trailers_lose_their_framing_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
