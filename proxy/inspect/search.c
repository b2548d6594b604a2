#include "keygate/inspect/search.h"

static bool is_space(char c)
{
    return c == ' ';
}

/* An escape, a control character, or one of Unicode's spaces and curly quotes. */
static bool starts_doubtfully(struct slice text)
{
    static const char *const starts[] = { "\\",       "\xc2\x85", "\xc2\xa0",     "\xe1\x9a\x80",
                                          "\xe2\x80", "\xe2\x81", "\xe3\x80\x80", "\xef\xbb\xbf" };
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (slice_starts_with(text, slice_of(starts[i])))
            return true;
    }
    return (unsigned char)text.ptr[0] < ' ';
}

/* A quote may open only a word, a value or an item of a list, and must end it. */
static struct slice take_word(struct search_cursor *cursor)
{
    struct slice text = cursor->rest;
    bool is_quoted = false;
    size_t len = 0;
    for (; len < text.len && (is_quoted || !ascii_is_one_of(text.ptr[len], " ()")); len++) {
        bool is_at_start = len == 0 || ascii_is_one_of(text.ptr[len - 1], ":,");
        bool is_at_end = len + 1 == text.len || ascii_is_one_of(text.ptr[len + 1], " ,)");
        cursor->is_doubtful |= starts_doubtfully(slice_from(text, len));
        cursor->is_doubtful |= text.ptr[len] == '\'' && is_at_start && !is_quoted;
        if (text.ptr[len] == '"') {
            cursor->is_doubtful |= is_quoted ? !is_at_end : !is_at_start;
            is_quoted = !is_quoted;
        }
    }
    cursor->is_doubtful |= is_quoted;
    cursor->rest = slice_from(text, len);
    return slice_head(text, len);
}

/* Inside brackets an operator cannot undo a qualifier outside, so there "or" and "not" may be plain words. */
static bool is_operator(struct slice word, unsigned depth)
{
    static const char *const operators[] = { "OR", "NOT", "-", "!", "|", "||" };
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if ((depth == 0 ? slice_equal_nocase : slice_equal)(word, slice_of(operators[i])))
            return true;
    }
    return false;
}

static bool take_bracket(struct search_cursor *cursor)
{
    if (slice_skip(&cursor->rest, SLICE("("))) {
        cursor->depth++;
    } else if (slice_skip(&cursor->rest, SLICE(")"))) {
        cursor->is_doubtful |= cursor->depth == 0;
        cursor->depth -= cursor->depth > 0;
    } else {
        return false;
    }
    cursor->last = ')';
    return true;
}

bool search_next(struct search_cursor *cursor, struct search_qualifier *qualifier)
{
    for (;;) {
        bool is_apart = slice_take_while(&cursor->rest, is_space).len > 0 || cursor->last == '\0';
        if (cursor->rest.len == 0) {
            cursor->is_doubtful |= cursor->depth > 0;
            return false;
        }
        if (take_bracket(cursor))
            continue;
        /* After `label:` or `label:a,` an engine may take the next word for the value. */
        is_apart &= !ascii_is_one_of(cursor->last, ":,<>=");
        struct slice word = take_word(cursor);
        cursor->last = word.ptr[word.len - 1];
        is_apart &= cursor->rest.len == 0 || cursor->rest.ptr[0] == ' ';
        *qualifier = (struct search_qualifier){ word, word, is_apart && cursor->depth == 0 };
        if (is_operator(word, cursor->depth)) {
            qualifier->value = SLICE("");
            return true;
        }
        bool is_phrase = word.ptr[0] == '"' && slice_find(slice_from(word, 1), SLICE("\"")) == word.len - 2;
        if (!is_phrase && slice_take_until(&qualifier->value, ':', &qualifier->name))
            return true;
    }
}
