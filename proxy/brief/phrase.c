/* Fills in a rule's `audience`, `content` and `impact` from a request. */
#include "builder.h"

#include "keygate/base/encoding.h"
#include "keygate/policy/brief_syntax.h"

enum { BLANK_MAX = 600 };

static bool is_not_space(char c)
{
    return (unsigned char)c > ' ' && (unsigned char)c < 0x7f;
}

static void add_quoted(struct slice text, struct buffer *out)
{
    buffer_add_text(out, "“");
    while (text.len > 0) {
        if (slice_skip(&text, SLICE("“")) || slice_skip(&text, SLICE("”"))) {
            buffer_add_byte(out, '\'');
        } else {
            buffer_add_byte(out, (char)(text.ptr[0] == '"' ? '\'' : text.ptr[0]));
            text = slice_from(text, 1);
        }
    }
    buffer_add_text(out, "”");
}

/* Quotes, which it cannot close, keep an agent's words from passing for those of the rule. */
static void add_value(struct passage *values, struct slice value, const char *caveat)
{
    struct buffer excerpt = { 0 }, item = { 0 };
    values->is_cut |= !write_excerpt(value, NAME_SHOWN_MAX, &excerpt);
    if (value.len > 0 && slice_all(slice_head(value, NAME_SHOWN_MAX), is_not_space))
        buffer_add(&item, buffer_slice(&excerpt));
    else
        add_quoted(buffer_slice(&excerpt), &item);
    buffer_add_text(&item, caveat);
    item.failed |= excerpt.failed;
    buffer_free(&excerpt);
    passage_add(values, buffer_slice(&item), item.len);
    values->text.failed |= item.failed;
    buffer_free(&item);
}

/* Why the server may not see it, or nothing. */
static const char *caveat_of(const struct builder *builder, const struct datum *datum)
{
    if (datum->is_in_query && builder->inspection.received.len > 0)
        return " (in the query)";
    return datum->is_doubtful ? " (may be ignored)" : "";
}

static void add_values(struct builder *builder, struct slice pointer, struct passage *values)
{
    struct datum *datum;
    for (size_t next = 0; (datum = builder_select(builder, pointer, &next));) {
        add_value(values, datum->value, caveat_of(builder, datum));
        datum->is_shown |= datum->value.len <= NAME_SHOWN_MAX && values->items_left_out == 0;
    }
}

static size_t count_values(struct builder *builder, struct slice pointer, struct datum **last)
{
    size_t count = 0, next = 0;
    for (struct datum *datum; (datum = builder_select(builder, pointer, &next)); count++)
        *last = datum;
    return count;
}

/* Unless there is just one amount in at most one currency, they are shown as they were written. */
static void add_money(struct builder *builder, const struct blank *blank, struct passage *values)
{
    struct datum none = { .value = SLICE("") }, *amount = &none, *currency = &none;
    struct buffer money = { 0 };
    if (count_values(builder, blank->pointer, &amount) == 1 &&
        count_values(builder, blank->currency, &currency) <= 1 && !caveat_of(builder, amount)[0] &&
        !caveat_of(builder, currency)[0] && money_write(amount->value, currency->value, &money)) {
        passage_add(values, buffer_slice(&money), money.len);
        amount->is_shown = currency->is_shown = true;
    } else {
        add_values(builder, blank->pointer, values);
        add_values(builder, blank->currency, values);
        buffer_add_text(&values->text, " (in the smallest unit)");
    }
    builder->failed |= money.failed;
    buffer_free(&money);
}

/* Still escaped; empty if the path is too short. Empty segments are not counted. */
static struct slice segments_of(struct slice path, const struct blank *blank)
{
    int count = 0, at = 0;
    for (struct slice rest = path; rest.len > 0;)
        count += slice_next(&rest, '/').len > 0;
    int first = blank->first + (blank->first < 0 ? count + 1 : 0);
    int last = blank->last + (blank->last < 0 ? count + 1 : 0);
    const char *start = NULL;
    while (path.len > 0) {
        struct slice segment = slice_next(&path, '/');
        if (segment.len > 0 && ++at == first)
            start = segment.ptr;
        if (start && at == last)
            return (struct slice){ start, (size_t)(segment.ptr - start) + segment.len };
    }
    return SLICE("");
}

static void add_segments(struct builder *builder, const struct blank *blank, struct passage *values)
{
    struct buffer decoded = { 0 };
    percent_decode(segments_of(builder->request->path, blank), &decoded);
    add_value(values, buffer_slice(&decoded), "");
    builder->failed |= decoded.failed;
    buffer_free(&decoded);
}

static bool can_fill(struct builder *builder, const struct blank *blank)
{
    size_t next = 0;
    if (blank->kind == BLANK_SEGMENTS)
        return segments_of(builder->request->path, blank).len > 0;
    return blank->pointer.len == 0 || builder_select(builder, blank->pointer, &next);
}

static bool can_fill_all(struct builder *builder, struct slice phrase)
{
    struct blank blank;
    for (struct slice before, inside; phrase_take_blank(&phrase, &before, &inside);) {
        if (!blank_parse(inside, &blank) || !can_fill(builder, &blank))
            return false;
    }
    return true;
}

static void fill_blank(struct builder *builder, const struct blank *blank, struct passage *values)
{
    if (!can_fill(builder, blank))
        passage_add(values, SLICE("(not given)"), BLANK_MAX);
    else if (blank->kind == BLANK_VALUES)
        add_values(builder, blank->pointer, values);
    else if (blank->kind == BLANK_MONEY)
        add_money(builder, blank, values);
    else if (blank->kind == BLANK_SEGMENTS)
        add_segments(builder, blank, values);
    else
        add_value(values,
                  blank->kind == BLANK_HOST ? slice_of(builder_host(builder)) : builder->request->method, "");
}

/* `whole` is the passage that the text is meant for. */
static void fill(struct builder *builder, struct slice phrase, struct passage *whole, struct buffer *out)
{
    struct blank blank;
    for (struct slice before, inside; phrase_take_blank(&phrase, &before, &inside);) {
        struct passage values = { .room = BLANK_MAX, .separator = ", " };
        if (blank_parse(inside, &blank))
            fill_blank(builder, &blank, &values);
        buffer_add(out, before);
        buffer_add(out, passage_finish(&values));
        whole->is_cut |= values.is_cut;
        builder->failed |= values.text.failed;
        buffer_free(&values.text);
    }
    buffer_add(out, phrase);
}

static void add_phrase(struct builder *builder, struct slice phrase, struct passage *whole)
{
    if (!can_fill_all(builder, phrase))
        return;
    struct buffer text = { 0 };
    fill(builder, phrase, whole, &text);
    passage_add(whole, buffer_slice(&text), text.len);
    builder->failed |= text.failed;
    buffer_free(&text);
}

bool builder_write_audience(struct builder *builder, const struct strings *sources)
{
    for (size_t i = 0; i < sources->count; i++) {
        struct slice source = slice_of(sources->items[i]);
        if (slice_starts_with(source, SLICE("/")))
            add_values(builder, source, &builder->audience);
        else
            add_phrase(builder, slice_equal(source, ALL_THE_REST) ? SLICE("{$host}") : source,
                       &builder->audience);
    }
    return builder->audience.items > 0;
}

/* A value that is the whole of the content needs no label. */
static void show_values(struct builder *builder, struct slice pointer, bool is_alone)
{
    struct datum *datum = NULL;
    if (is_alone && count_values(builder, pointer, &datum) == 1 && !caveat_of(builder, datum)[0]) {
        passage_add(&builder->content, datum->value, CONTENT_MAX);
        datum->is_shown = true;
        return;
    }
    for (size_t next = 0; (datum = builder_select(builder, pointer, &next));)
        builder_show(builder, datum);
}

bool builder_write_content(struct builder *builder, const struct strings *sources)
{
    size_t before = builder->content.items;
    for (size_t i = 0; i < sources->count; i++) {
        struct slice source = slice_of(sources->items[i]);
        if (slice_equal(source, ALL_THE_REST))
            builder_show_rest(builder);
        else if (slice_starts_with(source, SLICE("/")))
            show_values(builder, source, sources->count == 1 && before == 0);
        else
            add_phrase(builder, source, &builder->content);
    }
    return builder->content.items > before;
}

bool builder_write_impact(struct builder *builder, const char *sentence)
{
    struct buffer text = { 0 };
    struct slice rest = slice_of(sentence);
    for (struct slice before, option; phrase_take_option(&rest, &before, &option);) {
        fill(builder, before, &builder->impact, &text);
        if (can_fill_all(builder, option))
            fill(builder, option, &builder->impact, &text);
    }
    fill(builder, rest, &builder->impact, &text);
    if (text.len > 0)
        passage_add(&builder->impact, buffer_slice(&text), IMPACT_MAX);
    builder->failed |= text.failed;
    buffer_free(&text);
    return builder->impact.items > 0;
}
