/* Finds the values that a pointer leads to, for any server however lenient, and shows them. */
#include "builder.h"

/* Of one value among others, so that it cannot push them all out. */
enum { VALUE_MAX = CONTENT_MAX * 3 / 4 };

enum likeness { DIFFERENT, SIMILAR, SAME };

/*
 * Takes a character of a key, or NUL at its end. Go's decoder ignores case, and folds the long s and the
 * Kelvin sign into ASCII. Google's takes threadId and thread_id alike, PHP turns dots and spaces into
 * underscores, and a parser in C may stop at NUL.
 */
static char take_folded(struct slice *rest, bool is_first)
{
    while (rest->len > 0 && ascii_is_one_of(rest->ptr[0], is_first ? " " : "_. "))
        *rest = slice_from(*rest, 1);
    if (rest->len == 0)
        return '\0';
    char c = rest->ptr[0];
    if (c == '\xc5' && slice_skip(rest, SLICE("\xc5\xbf")))
        return 's';
    if (c == '\xe2' && slice_skip(rest, SLICE("\xe2\x84\xaa")))
        return 'k';
    *rest = slice_from(*rest, 1);
    return ascii_lower(c);
}

void pointer_fold(struct slice pointer, struct buffer *out)
{
    while (pointer.len > 0) {
        struct slice step = json_pointer_take(&pointer);
        buffer_add_byte(out, '/');
        for (char c = take_folded(&step, true); c; c = take_folded(&step, false))
            buffer_add_byte(out, c);
    }
}

static bool steps_resemble(struct slice a, struct slice b)
{
    for (bool is_first = true;; is_first = false) {
        char c = take_folded(&a, is_first);
        if (c != take_folded(&b, is_first))
            return false;
        if (c == '\0')
            return true;
    }
}

static bool is_index(struct slice step)
{
    return step.len > 0 && slice_all(step, ascii_is_digit);
}

/* A list may stand where one value belongs, and the reverse. */
static enum likeness compare(struct slice wanted, struct slice found)
{
    enum likeness likeness = SAME;
    while (wanted.len > 0) {
        struct slice later = wanted, step = json_pointer_take(&later), after = found;
        struct slice other = json_pointer_take(&after), beyond = later;
        if (slice_equal(step, SLICE("*"))) {
            bool is_lone = later.len > 0 && steps_resemble(json_pointer_take(&beyond), other);
            found = is_lone && after.len == beyond.len ? found : after;
        } else if (found.len > 0 && steps_resemble(step, other)) {
            likeness = slice_equal(step, other) ? likeness : SIMILAR;
            found = after;
        } else if (is_index(other) && !is_index(step)) {
            likeness = SIMILAR;
            found = after;
            continue;
        } else {
            return DIFFERENT;
        }
        wanted = later;
    }
    return likeness;
}

struct datum *builder_select(struct builder *builder, struct slice pointer, size_t *next)
{
    while (*next < builder->data.count) {
        struct datum *datum = &builder->data.items[(*next)++];
        enum likeness likeness = compare(pointer, datum->pointer);
        if (likeness != SAME && datum->alias.len > 0) {
            enum likeness other = compare(pointer, datum->alias);
            likeness = other > likeness ? other : likeness;
        }
        if (likeness == DIFFERENT)
            continue;
        datum->is_doubtful |= likeness == SIMILAR;
        if (datum->is_doubtful)
            builder_warn(builder, "A field is only spelled like '%.*s', so the server may ignore it.",
                         SLICE_ARG(slice_from(pointer, 1)));
        return datum;
    }
    return NULL;
}

void builder_show(struct builder *builder, struct datum *datum)
{
    struct buffer label = { 0 };
    buffer_add(&label, datum->label);
    if (datum->is_in_query && builder->inspection.received.len > 0)
        buffer_add_text(&label, " (in the query)");
    if (label.len > 0)
        passage_add_labelled(&builder->content, buffer_slice(&label), datum->value, VALUE_MAX);
    else
        passage_add(&builder->content, datum->value, VALUE_MAX);
    datum->is_shown = true;
    builder->failed |= label.failed;
    buffer_free(&label);
}

void builder_show_rest(struct builder *builder)
{
    for (size_t i = 0; i < builder->data.count; i++) {
        if (!builder->data.items[i].is_shown)
            builder_show(builder, &builder->data.items[i]);
    }
}
