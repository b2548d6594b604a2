/*
 * Where a browser and this reader could differ on what is markup, the choice is to show it: only what is
 * plainly a tag or a style sheet is left out.
 */
#include "html.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/html_entity.h"
#include "keygate/inspect/text.h"

struct page {
    struct buffer *out;
    size_t start;    /* of this page's text in `out` */
    size_t newlines; /* owed before the next word */
    bool owes_space;
    struct slice link; /* where the open <a> leads */
};

static void pay_spacing(struct page *page)
{
    if (page->out->len > page->start)
        buffer_add(page->out, page->newlines > 0 ? slice_head(SLICE("\n\n"), page->newlines)
                                                 : slice_head(SLICE(" "), page->owes_space));
    page->newlines = 0;
    page->owes_space = false;
}

static void add_text(struct page *page, struct slice text)
{
    while (text.len > 0) {
        char bytes[4] = { text.ptr[0] };
        size_t len = bytes[0] == '&' ? html_take_entity(&text, bytes) : 0;
        text = slice_from(text, len == 0);
        if (text_is_space(bytes[0])) {
            page->owes_space = true;
            continue;
        }
        pay_spacing(page);
        buffer_add(page->out, (struct slice){ bytes, len ? len : 1 });
    }
}

static void add_target(struct page *page, const char *opener, struct slice target)
{
    if (target.len == 0)
        return;
    add_text(page, slice_of(opener));
    add_text(page, target);
    add_text(page, SLICE(">"));
}

static void end_link(struct page *page)
{
    add_target(page, " <", page->link);
    page->link = SLICE("");
}

static void skip_all_of(struct slice *rest, const char *set)
{
    while (rest->len > 0 && ascii_is_one_of(rest->ptr[0], set))
        *rest = slice_from(*rest, 1);
}

#define SPACE " \t\r\n\f"

/* False at the end of the tag, which it takes. */
static bool take_attribute(struct slice *rest, struct slice *name, struct slice *value)
{
    skip_all_of(rest, SPACE "/=");
    if (rest->len == 0 || slice_skip(rest, SLICE(">")))
        return false;
    *name = slice_next_of(rest, SPACE "/>=");
    *value = SLICE("");
    skip_all_of(rest, SPACE);
    if (!slice_skip(rest, SLICE("=")))
        return true;
    skip_all_of(rest, SPACE);
    if (slice_skip(rest, SLICE("\"")))
        *value = slice_next(rest, '"');
    else
        *value = slice_skip(rest, SLICE("'")) ? slice_next(rest, '\'') : slice_next_of(rest, SPACE ">");
    return true;
}

static void read_attributes(struct page *page, struct slice tag, struct slice *rest)
{
    static const char *const targets[] = { "href",   "src",        "srcset", "background",
                                           "action", "formaction", "poster", NULL };
    for (struct slice name, value; take_attribute(rest, &name, &value);) {
        if (slice_equal_nocase(tag, SLICE("a")) && slice_equal_nocase(name, SLICE("href")) && !page->link.len)
            page->link = value;
        else if (text_is_among(name, targets) || slice_has_nocase(value, SLICE("url(")))
            add_target(page, slice_equal_nocase(tag, SLICE("img")) ? " <image: " : " <", value);
        else if (slice_equal_nocase(name, SLICE("alt")))
            add_target(page, " <described as: ", value);
    }
}

/* A sheet that could fetch something or add words is left to be shown as text. */
static void skip_style_sheet(struct slice *rest)
{
    struct slice sheet = slice_head(*rest, slice_find(*rest, SLICE("<")));
    if (!slice_has_nocase(sheet, SLICE("url(")) && !slice_has_nocase(sheet, SLICE("content")) &&
        !slice_has(sheet, '@') && !slice_has(sheet, '\\') &&
        slice_equal_nocase(slice_head(slice_from(*rest, sheet.len), 8), SLICE("</style>")))
        *rest = slice_from(*rest, sheet.len);
}

/* Its < has been taken. */
static void read_tag(struct page *page, struct slice *rest)
{
    static const char *const paragraphs[] = {
        "p", "h1", "h2", "h3", "h4", "blockquote", "table", "hr", NULL
    };
    static const char *const lines[] = { "div", "li", "tr", "ul", "ol", "pre", "title", NULL };
    bool closes = slice_skip(rest, SLICE("/"));
    struct slice tag = slice_next_of(rest, SPACE "/>");
    if (slice_equal_nocase(tag, SLICE("a")))
        end_link(page);
    if (text_is_among(tag, paragraphs))
        page->newlines = 2;
    else if (slice_equal_nocase(tag, SLICE("br")) || (text_is_among(tag, lines) && page->newlines == 0))
        page->newlines++;
    page->owes_space |= slice_equal_nocase(tag, SLICE("td")) || slice_equal_nocase(tag, SLICE("th"));
    read_attributes(page, tag, rest);
    if (!closes && slice_equal_nocase(tag, SLICE("style")))
        skip_style_sheet(rest);
}

void html_write_text(struct slice html, struct buffer *out)
{
    struct page page = { .out = out, .start = out->len };
    html = text_trim(html);
    if (slice_skip_nocase(&html, SLICE("<!doctype html")))
        slice_next(&html, '>');
    while (html.len > 0) {
        add_text(&page, slice_next_of(&html, "<"));
        if (!slice_skip(&html, SLICE("<")))
            break;
        struct slice name = slice_from(html, slice_starts_with(html, SLICE("/")));
        if (name.len > 0 && ascii_is_letter(name.ptr[0]))
            read_tag(&page, &html);
        else
            add_text(&page, SLICE("<"));
    }
    end_link(&page);
}
