#include "keygate/policy/brief_syntax.h"

#include "keygate/inspect/json.h"

enum { SEGMENT_MAX = 99 };

static bool parse_position(struct slice text, int *position)
{
    int sign = slice_skip(&text, SLICE("-")) ? -1 : 1;
    uint64_t number = 0;
    bool is_number = slice_to_number(text, SEGMENT_MAX, &number);
    *position = sign * (int)number;
    return is_number && number > 0;
}

static bool parse_segments(struct slice text, struct blank *blank)
{
    size_t dots = slice_find(text, SLICE(".."));
    blank->kind = BLANK_SEGMENTS;
    return parse_position(slice_head(text, dots), &blank->first) &&
           parse_position(dots < text.len ? slice_from(text, dots + 2) : text, &blank->last) &&
           (blank->first <= blank->last || (blank->first > 0 && blank->last < 0));
}

bool blank_parse(struct slice text, struct blank *blank)
{
    *blank = (struct blank){ 0 };
    if (slice_skip(&text, SLICE("$"))) {
        blank->kind = slice_equal(text, SLICE("host")) ? BLANK_HOST : BLANK_METHOD;
        return blank->kind == BLANK_HOST || slice_equal(text, SLICE("method")) || parse_segments(text, blank);
    }
    size_t in = slice_find(text, SLICE(" in "));
    blank->kind = in < text.len ? BLANK_MONEY : BLANK_VALUES;
    blank->pointer = slice_head(text, in);
    blank->currency = slice_from(text, in + 4);
    return !slice_has(text, '{') && json_pointer_is_valid(blank->pointer) &&
           (blank->kind == BLANK_VALUES || json_pointer_is_valid(blank->currency));
}

bool phrase_take_blank(struct slice *rest, struct slice *before, struct slice *inside)
{
    struct slice after = *rest;
    if (!slice_take_until(&after, '{', before) || !slice_take_until(&after, '}', inside))
        return false;
    *rest = after;
    return true;
}

bool phrase_take_option(struct slice *rest, struct slice *before, struct slice *inside)
{
    size_t opener = rest->len;
    bool in_blank = false, has_blank = false;
    for (size_t i = 0; i < rest->len; i++) {
        char c = rest->ptr[i];
        in_blank = c == '{' || (in_blank && c != '}');
        has_blank = in_blank || (has_blank && c != '[');
        if (!in_blank && c == '[')
            opener = i;
        if (in_blank || c != ']')
            continue;
        if (opener < i && has_blank) {
            *before = slice_head(*rest, opener);
            *inside = slice_from(slice_head(*rest, i), opener + 1);
            *rest = slice_from(*rest, i + 1);
            return true;
        }
        opener = rest->len;
    }
    return false;
}
