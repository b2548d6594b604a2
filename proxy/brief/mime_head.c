/* An entity's headers, their parameters, and its parts. */
#include "mime.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/text.h"

enum { SECTIONS_MAX = 64, VALUE_MAX = 16 * 1024 };

struct mime_entity mime_split(struct slice entity)
{
    struct slice rest = entity;
    for (;;) {
        struct slice head = slice_head(entity, entity.len - rest.len);
        if (text_take_line(&rest).len == 0)
            return (struct mime_entity){ head, rest };
    }
}

static bool is_name_character(char c)
{
    return c > ' ' && c < 0x7f;
}

bool mime_next_header(struct slice *head, struct mime_header *header)
{
    if (head->len == 0)
        return false;
    struct slice first = text_take_line(head), last = first, name;
    while (head->len > 0 && ascii_is_one_of(head->ptr[0], " \t"))
        last = text_take_line(head);
    struct slice whole = { first.ptr, (size_t)(last.ptr - first.ptr) + last.len }, value = whole;
    bool is_header = slice_take_until(&value, ':', &name) && is_name_character(whole.ptr[0]) &&
                     slice_all(slice_trim(name), is_name_character);
    *header = (struct mime_header){ is_header ? slice_trim(name) : SLICE(""), text_trim(value), whole };
    return true;
}

size_t mime_find(struct slice head, struct slice name, struct slice *value)
{
    size_t count = 0;
    *value = SLICE("");
    for (struct mime_header header; mime_next_header(&head, &header);) {
        if (slice_equal_nocase(header.name, name) && count++ == 0)
            *value = header.value;
    }
    return count;
}

struct slice mime_value_word(struct slice value)
{
    return text_trim(slice_next(&value, ';'));
}

/* The value keeps its quotes. */
static bool take_parameter(struct slice *rest, struct slice *name, struct slice *value)
{
    size_t len = 0;
    for (bool is_quoted = false; len < rest->len && (is_quoted || rest->ptr[len] != ';'); len++) {
        is_quoted ^= rest->ptr[len] == '"';
        len += is_quoted && rest->ptr[len] == '\\';
    }
    bool any = rest->len > 0;
    *value = slice_head(*rest, len);
    *name = text_trim(slice_next(value, '='));
    *value = text_trim(*value);
    *rest = slice_from(*rest, len + 1);
    return any;
}

static void write_unquoted(struct slice value, struct buffer *out)
{
    bool is_quoted = slice_skip(&value, SLICE("\""));
    for (size_t i = 0; i < value.len && !(is_quoted && value.ptr[i] == '"'); i++) {
        i += is_quoted && value.ptr[i] == '\\' && i + 1 < value.len;
        if (value.ptr[i] != '\r' && value.ptr[i] != '\n')
            buffer_add_byte(out, value.ptr[i]);
    }
}

/* RFC 2231, sections 3 and 4: name*0*=utf-8''a%20b; name*1=c */
struct section {
    struct slice value;
    bool is_given, is_encoded;
};

static bool note_section(struct slice suffix, struct slice value, struct section sections[SECTIONS_MAX])
{
    bool is_encoded = suffix.len == 0 || slice_ends_with(suffix, SLICE("*"));
    uint64_t index = 0;
    if (suffix.len > 0 && !slice_to_number(slice_next(&suffix, '*'), SECTIONS_MAX - 1, &index))
        return false;
    if (sections[index].is_given)
        return false;
    sections[index] = (struct section){ value, true, is_encoded };
    return true;
}

static bool write_sections(const struct section sections[SECTIONS_MAX], struct buffer *out)
{
    struct buffer bytes = { 0 };
    struct slice charset = SLICE("");
    for (size_t i = 0; i < SECTIONS_MAX; i++) {
        struct slice value = sections[i].value, language;
        if (!sections[i].is_encoded) {
            write_unquoted(value, &bytes);
            continue;
        }
        if (slice_skip(&value, SLICE("\"")))
            value = slice_next(&value, '"');
        if (i == 0 && slice_take_until(&value, '\'', &charset) && !slice_take_until(&value, '\'', &language))
            charset = SLICE("unknown");
        percent_decode(value, &bytes);
    }
    bool is_certain = text_write_from(charset, buffer_slice(&bytes), out);
    out->failed |= bytes.failed;
    buffer_free(&bytes);
    return is_certain;
}

bool mime_parameter(struct slice value, struct slice name, struct buffer *out)
{
    struct section sections[SECTIONS_MAX] = { 0 };
    struct slice rest = slice_head(value, VALUE_MAX), plain = SLICE("");
    size_t plain_count = 0, section_count = 0;
    bool is_certain = value.len <= VALUE_MAX;
    slice_next(&rest, ';');
    for (struct slice each_name, each; take_parameter(&rest, &each_name, &each);) {
        if (!slice_skip_nocase(&each_name, name))
            continue;
        if (each_name.len == 0 && plain_count++ == 0) {
            plain = each;
        } else if (slice_skip(&each_name, SLICE("*"))) {
            is_certain &= note_section(each_name, each, sections);
            section_count++;
        }
    }
    if (section_count > 0)
        return write_sections(sections, out) && is_certain && plain_count == 0;
    write_unquoted(plain, out);
    return is_certain && plain_count <= 1;
}

/* RFC 2046, section 5.1.1: the line end before a delimiter belongs to it. */
static struct slice take_to_delimiter(struct mime_parts *parts)
{
    struct slice start = parts->rest;
    for (size_t at; (at = slice_find(parts->rest, parts->delimiter)) < parts->rest.len;) {
        struct slice before = slice_head(start, start.len - parts->rest.len + at);
        parts->rest = slice_from(parts->rest, at + parts->delimiter.len);
        struct slice line = text_take_line(&parts->rest);
        bool is_last = slice_skip(&line, SLICE("--"));
        if ((before.len > 0 && !ascii_is_one_of(before.ptr[before.len - 1], "\r\n")) ||
            slice_trim(line).len > 0)
            continue;
        parts->has_ended = is_last;
        before.len -= slice_ends_with(before, SLICE("\r\n")) ? 2 : before.len > 0;
        return before;
    }
    parts->rest = slice_from(start, start.len);
    return start;
}

bool mime_next_part(struct mime_parts *parts, struct slice *part)
{
    if (!parts->has_begun)
        parts->outside += text_trim(take_to_delimiter(parts)).len;
    parts->has_begun = true;
    if (parts->has_ended || parts->rest.len == 0) {
        parts->outside += text_trim(parts->rest).len;
        parts->rest = SLICE("");
        return false;
    }
    *part = take_to_delimiter(parts);
    return true;
}
