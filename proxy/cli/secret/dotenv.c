#include "dotenv.h"

#include "keygate/base/encoding.h"

/* What chat programs, web pages and word processors leave in copied text. */
static bool is_invisible(uint32_t c)
{
    return c == 0xa0 || c == 0xad || (c >= 0x2000 && c <= 0x200f) || (c >= 0x2028 && c <= 0x202f) ||
           (c >= 0x205f && c <= 0x2069) || c == 0x3000 || c == 0xfeff;
}

struct slice dotenv_trim(struct slice text)
{
    struct slice kept = slice_head(text, 0);
    while (text.len > 0) {
        const char *start = text.ptr;
        uint32_t c = '?';
        if (!utf8_take(&text, &c))
            text = slice_from(text, 1);
        if (is_invisible(c) || (c < 0x80 && ascii_is_one_of((char)c, " \t\r\n")))
            continue;
        kept.ptr = kept.len > 0 ? kept.ptr : start;
        kept.len = (size_t)(text.ptr - kept.ptr);
    }
    return kept;
}

bool dotenv_has_invisible(struct slice text)
{
    for (uint32_t c; utf8_take(&text, &c);) {
        if (is_invisible(c))
            return true;
    }
    return false;
}

struct slice dotenv_unquote(struct slice text)
{
    static const char *const pairs[][2] = {
        { "\"", "\"" }, { "'", "'" }, { "`", "`" }, { "\u201c", "\u201d" }, { "\u2018", "\u2019" }
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct slice inside = text, end = slice_of(pairs[i][1]);
        if (slice_skip(&inside, slice_of(pairs[i][0])) && slice_ends_with(inside, end))
            return dotenv_trim(slice_head(inside, inside.len - end.len));
    }
    return text;
}

static bool is_name_character(char c)
{
    return ascii_is_alnum(c) || c == '_';
}

static struct slice before_comment(struct slice line)
{
    return slice_head(line, size_min(slice_find(line, SLICE(" #")), slice_find(line, SLICE("\t#"))));
}

bool dotenv_take(struct slice *rest, struct assignment *assignment)
{
    struct slice line = dotenv_trim(slice_next(rest, '\n'));
    if (slice_skip(&line, SLICE("export ")) || slice_skip(&line, SLICE("export\t")))
        line = slice_trim(line);
    *assignment = (struct assignment){ .name = slice_take_while(&line, is_name_character) };
    line = dotenv_trim(line);
    if (assignment->name.len == 0 || !slice_skip(&line, SLICE("=")))
        return false;
    struct slice value = dotenv_trim(line);
    if (value.len == 0 || !ascii_is_one_of(value.ptr[0], "\"'`")) {
        assignment->value = dotenv_unquote(dotenv_trim(before_comment(line)));
        return true;
    }
    const char *end = rest->len > 0 ? rest->ptr + rest->len : value.ptr + value.len;
    size_t len = 1, most = (size_t)(end - value.ptr);
    while (len < most && value.ptr[len] != value.ptr[0])
        len += value.ptr[len] == '\\' && value.ptr[0] == '"' ? 2 : 1;
    assignment->is_unclosed = len >= most;
    if (assignment->is_unclosed)
        return true;
    assignment->value = dotenv_trim((struct slice){ value.ptr + 1, len - 1 });
    if (len >= value.len) {
        *rest = (struct slice){ value.ptr + len, most - len };
        slice_next(rest, '\n');
    }
    return true;
}
