/* Sorts a mail's parts into text and attachments. Every part becomes one or the other. */
#include "letter_parts.h"

#include "html.h"

#include "keygate/inspect/text.h"

/* The last has room for "This is a multi-part message in MIME format" and its like. */
enum { DEPTH_MAX = 8, PARTS_MAX = 1000, OUTSIDE_MAX = 100 };

struct walk {
    struct letter *letter;
    size_t parts, head_bytes, outside, text_room;
    struct buffer bytes, text;
};

/* Where the text of plain and of HTML parts goes. */
struct sinks {
    struct buffer *plain, *html;
    bool is_alternative; /* the part stands directly in a multipart/alternative */
};

static struct slice find_single(struct walk *walk, struct slice head, const char *name)
{
    struct slice value;
    if (mime_find(slice_head(head, LETTER_HEAD_MAX), slice_of(name), &value) > 1)
        walk->letter->doubts |= DOUBT_REPEATED;
    return value;
}

static struct slice keep(struct walk *walk, struct buffer *text)
{
    struct arena *arena = &walk->letter->arena;
    struct slice kept = slice_of(arena_string(arena, buffer_slice(text)));
    arena->failed |= text->failed;
    buffer_truncate(text, 0);
    return kept;
}

static struct slice parameter_of(struct walk *walk, struct slice value, const char *name, unsigned doubt)
{
    walk->letter->doubts |= mime_parameter(value, slice_of(name), &walk->text) ? 0 : doubt;
    if (slice_has(buffer_slice(&walk->text), '\0'))
        walk->letter->doubts |= DOUBT_MALFORMED;
    return keep(walk, &walk->text);
}

/* RFC 2047 forbids its words in a parameter, but most programs write and read them there. */
static struct slice name_of(struct walk *walk, struct slice disposition, struct slice type)
{
    struct slice file_name = parameter_of(walk, disposition, "filename", DOUBT_TWO_NAMES);
    struct slice name = parameter_of(walk, type, "name", DOUBT_TWO_NAMES);
    mime_decode_words(name, &walk->text);
    name = keep(walk, &walk->text);
    walk->letter->doubts |= mime_decode_words(file_name, &walk->text) ? 0 : DOUBT_ENCODING;
    file_name = keep(walk, &walk->text);
    if (name.len > 0 && file_name.len > 0 && !slice_equal(name, file_name))
        walk->letter->doubts |= DOUBT_TWO_NAMES;
    return file_name.len > 0 ? file_name : name;
}

static struct slice decode(struct walk *walk, struct mime_entity entity)
{
    buffer_truncate(&walk->bytes, 0);
    if (!mime_decode_transfer(find_single(walk, entity.head, "content-transfer-encoding"), entity.body,
                              &walk->bytes))
        walk->letter->doubts |= DOUBT_ENCODING;
    walk->letter->arena.failed |= walk->bytes.failed;
    return buffer_slice(&walk->bytes);
}

static void separate(struct buffer *text)
{
    if (text->len > 0)
        buffer_add_text(text, slice_ends_with(buffer_slice(text), SLICE("\n")) ? "\n" : "\n\n");
}

static void add_text(struct walk *walk, struct mime_entity entity, struct slice type, bool is_html,
                     struct buffer *out)
{
    struct slice charset = parameter_of(walk, type, "charset", DOUBT_ENCODING);
    size_t unread = slice_from(entity.body, walk->text_room).len;
    entity.body.len -= unread;
    walk->text_room -= entity.body.len;
    walk->letter->text_unread += unread;
    if (!text_write_from(charset, decode(walk, entity), &walk->text))
        walk->letter->doubts |= DOUBT_ENCODING;
    separate(out);
    if (is_html)
        html_write_text(buffer_slice(&walk->text), out);
    else
        text_write_lines(buffer_slice(&walk->text), SLICE("\n"), out);
    walk->letter->has_html |= is_html;
    out->failed |= walk->text.failed;
    buffer_truncate(&walk->text, 0);
}

static void read_leaf(struct walk *walk, struct mime_entity entity, struct slice type, struct sinks sinks)
{
    static const char *const html_types[] = { "text/html", "text/x-amp-html", "text/watch-html", NULL };
    struct slice disposition = find_single(walk, entity.head, "content-disposition");
    struct slice word = type.len > 0 ? mime_value_word(type) : SLICE("text/plain");
    struct attachment file = { .name = name_of(walk, disposition, type), .entity = entity };
    bool is_html = text_is_among(word, html_types);
    /* A name does not keep readers from showing a part as the mail's text. */
    if ((sinks.is_alternative || !slice_equal_nocase(mime_value_word(disposition), SLICE("attachment"))) &&
        (is_html || slice_equal_nocase(word, SLICE("text/plain")) || !slice_has(word, '/'))) {
        add_text(walk, entity, type, is_html, is_html ? sinks.html : sinks.plain);
        return;
    }
    walk->letter->doubts |= sinks.is_alternative ? DOUBT_ALTERNATIVE : 0;
    text_write_utf8(word, &walk->text);
    file.type = keep(walk, &walk->text);
    file.size = decode(walk, entity).len;
    ARENA_PUSH(&walk->letter->arena, &walk->letter->attachments, file);
}

static void read_entity(struct walk *walk, struct mime_entity entity, struct sinks sinks, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): at most DEPTH_MAX deep */
static bool read_parts(struct walk *walk, struct slice body, struct slice type, struct sinks sinks,
                       unsigned depth)
{
    struct slice boundary = parameter_of(walk, type, "boundary", DOUBT_MALFORMED);
    buffer_printf(&walk->text, "--%.*s", SLICE_ARG(boundary));
    struct mime_parts parts = { .rest = body, .delimiter = keep(walk, &walk->text) };
    bool any = false;
    for (struct slice part; boundary.len > 0 && mime_next_part(&parts, &part); any = true) {
        struct mime_entity entity = mime_split(part);
        walk->head_bytes += entity.head.len;
        if (++walk->parts > PARTS_MAX || walk->head_bytes > LETTER_HEAD_MAX) {
            walk->letter->doubts |= DOUBT_TOO_COMPLEX;
            return true;
        }
        read_entity(walk, entity, sinks, depth + 1);
    }
    walk->outside += any ? parts.outside : 0;
    walk->letter->doubts |= any && parts.has_ended ? 0 : DOUBT_MALFORMED;
    return any;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most DEPTH_MAX deep */
static bool read_alternatives(struct walk *walk, struct slice body, struct slice type, struct sinks sinks,
                              unsigned depth)
{
    struct buffer html = { .cap = SIZE_MAX };
    size_t before = sinks.plain->len;
    bool any = read_parts(walk, body, type, (struct sinks){ sinks.plain, &html, true }, depth);
    struct buffer *out = sinks.plain->len > before ? &walk->letter->html_text : sinks.html;
    if (html.len > 0)
        separate(out);
    buffer_add(out, buffer_slice(&html));
    out->failed |= html.failed;
    buffer_free(&html);
    return any;
}

static bool has_stray_line(struct slice head)
{
    for (struct mime_header header; mime_next_header(&head, &header);) {
        if (header.name.len == 0)
            return true;
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most DEPTH_MAX deep */
static void read_entity(struct walk *walk, struct mime_entity entity, struct sinks sinks, unsigned depth)
{
    struct slice type = find_single(walk, entity.head, "content-type"), subtype = mime_value_word(type);
    bool is_multipart = slice_skip_nocase(&subtype, SLICE("multipart/")), has_parts = false;
    if (entity.head.len > LETTER_HEAD_MAX || (is_multipart && depth == DEPTH_MAX))
        walk->letter->doubts |= DOUBT_TOO_COMPLEX;
    else if (is_multipart && slice_equal_nocase(subtype, SLICE("alternative")))
        has_parts = read_alternatives(walk, entity.body, type, sinks, depth);
    else if (is_multipart)
        has_parts =
            read_parts(walk, entity.body, type, (struct sinks){ sinks.plain, sinks.html, false }, depth);
    if (has_stray_line(slice_head(entity.head, LETTER_HEAD_MAX)))
        walk->letter->doubts |= DOUBT_MALFORMED;
    if (!has_parts)
        read_leaf(walk, entity, type, sinks);
}

void letter_read_body(struct letter *letter, size_t text_max)
{
    struct walk walk = {
        .letter = letter, .text_room = text_max, .bytes.cap = SIZE_MAX, .text.cap = SIZE_MAX
    };
    read_entity(&walk, letter->entity, (struct sinks){ &letter->text, &letter->text, false }, 0);
    letter->doubts |= walk.outside > OUTSIDE_MAX ? DOUBT_OUTSIDE_PARTS : 0;
    buffer_free(&walk.bytes);
    buffer_free(&walk.text);
}
