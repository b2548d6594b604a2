#include "lexer.h"

static bool is_name_character(char c)
{
    return ascii_is_alnum(c) || c == '_';
}

static bool is_number_character(char c)
{
    return ascii_is_digit(c) || ascii_is_one_of(c, "+-.eE");
}

static bool is_blank(char c)
{
    return c == ' ' || c == ',' || c == '\n' || c == '\t' || c == '\r';
}

static bool is_printable(char c)
{
    return (unsigned char)c >= ' ' || c == '\t';
}

/* Some lexers also end a comment at NEL, or at Unicode's line and paragraph separators. */
static bool skip_comment(struct slice *rest)
{
    struct slice comment = *rest;
    slice_take_while(rest, is_printable);
    comment.len -= rest->len;
    return slice_find(comment, SLICE("\xe2\x80\xa8")) == comment.len &&
           slice_find(comment, SLICE("\xe2\x80\xa9")) == comment.len &&
           slice_find(comment, SLICE("\xc2\x85")) == comment.len;
}

/* Lexers differ on where a run of quotes, or of backslashes and quotes, ends it. */
static bool skip_block_string(struct slice *rest)
{
    struct slice start = *rest;
    for (;;) {
        *rest = slice_from(*rest, slice_find(*rest, SLICE("\"\"\"")));
        struct slice before = slice_head(start, start.len - rest->len);
        if (!slice_skip(rest, SLICE("\"\"\"")) || slice_ends_with(before, SLICE("\\\\")))
            return false;
        if (!slice_ends_with(before, SLICE("\\")))
            return !slice_starts_with(*rest, SLICE("\""));
    }
}

static bool skip_string(struct slice *rest)
{
    for (bool escaped = false; rest->len > 0 && is_printable(rest->ptr[0]);) {
        char c = rest->ptr[0];
        *rest = slice_from(*rest, 1);
        if (c == '"' && !escaped)
            return !slice_starts_with(*rest, SLICE("\""));
        escaped = c == '\\' && !escaped;
    }
    return false;
}

struct token graphql_take_token(struct slice *rest)
{
    for (slice_take_while(rest, is_blank); slice_starts_with(*rest, SLICE("#"));
         slice_take_while(rest, is_blank)) {
        if (!skip_comment(rest))
            return (struct token){ TOKEN_BAD, SLICE("") };
    }
    struct token token = { TOKEN_BAD, *rest };
    if (rest->len == 0) {
        token.kind = TOKEN_END;
    } else if (ascii_is_letter(rest->ptr[0]) || rest->ptr[0] == '_') {
        token.kind = TOKEN_NAME;
        slice_take_while(rest, is_name_character);
    } else if (ascii_is_digit(rest->ptr[0]) || rest->ptr[0] == '-') {
        token.kind = TOKEN_NUMBER;
        slice_take_while(rest, is_number_character);
    } else if (slice_skip(rest, SLICE("\"\"\""))) {
        token.kind = skip_block_string(rest) ? TOKEN_STRING : TOKEN_BAD;
    } else if (slice_skip(rest, SLICE("\""))) {
        token.kind = skip_string(rest) ? TOKEN_STRING : TOKEN_BAD;
    } else if (slice_skip(rest, SLICE("...")) ||
               (ascii_is_one_of(rest->ptr[0], "!$():=@[]{}") && slice_take(rest, 1, &(struct slice){ 0 }))) {
        token.kind = TOKEN_PUNCTUATOR;
    }
    token.text.len -= rest->len;
    return token;
}
