/* A mail as text to edit, and the message that an edit makes. What was not edited keeps its bytes. */
#include "letter_parts.h"

#include "keygate/base/encoding.h"
#include "keygate/base/hmac.h"
#include "keygate/inspect/text.h"

enum { SUBJECT = RECIPIENT_KINDS, LINES, BOUNDARY_BYTES = 16, QUOTED_MAX = 60 };

struct form {
    struct buffer lines[LINES];
    struct slice text;
    bool is_changed[LINES], is_text_changed;
};

static const char *line_name(size_t line)
{
    return line == SUBJECT ? "Subject" : recipient_kind_name((enum recipient_kind)line);
}

/* LINES for a header that is not in the form. */
static size_t line_of(struct slice name)
{
    enum recipient_kind kind = recipient_kind_of(name);
    return kind < RECIPIENT_KINDS                       ? (size_t)kind
           : slice_equal_nocase(name, SLICE("subject")) ? SUBJECT
                                                        : LINES;
}

/* An encoded word can hold a line end, with which a subject would add a Bcc line to the form. */
static void write_on_one_line(struct slice text, struct buffer *out)
{
    for (size_t i = 0; i < text.len; i++)
        buffer_add_byte(out, (char)((unsigned char)text.ptr[i] < ' ' ? ' ' : text.ptr[i]));
}

static void write_line(const struct letter *letter, size_t line, struct buffer *out)
{
    struct slice items = buffer_slice(line == SUBJECT ? &letter->subject : &letter->recipients[line]);
    while (items.len > 0) {
        write_on_one_line(slice_next(&items, '\0'), out);
        buffer_add_text(out, items.len > 0 ? ", " : "");
    }
}

void letter_write_editable(const struct letter *letter, struct buffer *out)
{
    for (size_t line = 0; line < LINES; line++) {
        buffer_printf(out, "%s: ", line_name(line));
        write_line(letter, line, out);
        buffer_add_byte(out, '\n');
    }
    buffer_add_byte(out, '\n');
    buffer_add(out, buffer_slice(&letter->text));
}

static bool read_form(struct slice head, struct form *form, struct error *error)
{
    if (head.len == 0)
        return FAIL(error, "a mail starts with its To, Cc, Bcc and Subject lines, and then an empty line");
    for (struct mime_header header; mime_next_header(&head, &header);) {
        size_t line = line_of(header.name);
        if (line == LINES || !slice_equal_nocase(header.name, slice_of(line_name(line))))
            return FAIL(error,
                        "'%.*s' is not a To, Cc, Bcc or Subject line. Leave an empty line before the text, "
                        "or give a whole message, with its MIME-Version",
                        SLICE_ARG(text_head(slice_first_line(header.whole), QUOTED_MAX)));
        if (form->lines[line].len > 0 && line == SUBJECT)
            return FAIL(error, "the mail has two Subject lines");
        buffer_add_text(&form->lines[line], form->lines[line].len > 0 ? ", " : "");
        while (header.value.len > 0)
            write_on_one_line(text_take_line(&header.value), &form->lines[line]);
        if (form->lines[line].failed)
            return FAIL(error, "the %s line is too long", line_name(line));
    }
    return true;
}

/* Editors add and drop line ends at the end of a file. */
static bool is_same_text(struct slice a, struct slice b)
{
    while (a.len > 0 || b.len > 0) {
        if (!slice_equal(text_take_line(&a), text_take_line(&b)))
            return false;
    }
    return true;
}

/* A malformed head could hold recipients that the form does not, so none of its lines is trusted. */
static bool note_changes(const struct letter *letter, struct form *form)
{
    struct buffer original = { 0 };
    bool any = form->is_text_changed = !is_same_text(form->text, buffer_slice(&letter->text));
    for (size_t line = 0; line < LINES; line++) {
        buffer_truncate(&original, 0);
        write_line(letter, line, &original);
        form->is_changed[line] =
            original.failed || (letter->doubts & (DOUBT_MALFORMED | DOUBT_ADDRESS)) ||
            !slice_equal(text_trim(buffer_slice(&original)), buffer_slice(&form->lines[line]));
        any |= form->is_changed[line];
    }
    buffer_free(&original);
    return any;
}

static bool describes_content(struct slice name)
{
    return slice_skip_nocase(&name, SLICE("content-"));
}

static void copy_header(const struct mime_header *header, struct slice line_end, struct buffer *out)
{
    text_write_lines(header->whole, line_end, out);
    buffer_add(out, line_end);
}

static void copy_unchanged(struct slice head, const struct form *form, struct slice line_end,
                           struct buffer *out)
{
    for (struct mime_header header; mime_next_header(&head, &header);) {
        size_t line = line_of(header.name);
        bool is_replaced =
            line < LINES ? form->is_changed[line] : form->is_text_changed && describes_content(header.name);
        if (header.name.len > 0 && !is_replaced)
            copy_header(&header, line_end, out);
    }
}

static bool write_changed(const struct form *form, struct slice line_end, struct buffer *out,
                          struct error *error)
{
    for (size_t line = 0; line < RECIPIENT_KINDS; line++) {
        if (form->is_changed[line] &&
            !letter_write_recipients(line_name(line), buffer_slice(&form->lines[line]), line_end, out, error))
            return false;
    }
    if (form->is_changed[SUBJECT] && form->lines[SUBJECT].len > 0) {
        buffer_add_text(out, "Subject: ");
        mime_write_words(buffer_slice(&form->lines[SUBJECT]), line_end, out);
        buffer_add(out, line_end);
    }
    return true;
}

/* A message that was one file and no more gives it only the headers that describe it. */
static void write_attachment(const struct letter *letter, struct mime_entity entity, struct slice line_end,
                             struct buffer *out)
{
    if (entity.head.ptr != letter->entity.head.ptr) {
        buffer_add(out, (struct slice){ entity.head.ptr, (size_t)(entity.body.ptr - entity.head.ptr) });
    } else {
        for (struct mime_header header; mime_next_header(&entity.head, &header);) {
            if (describes_content(header.name))
                copy_header(&header, line_end, out);
        }
        buffer_add(out, line_end);
    }
    buffer_add(out, entity.body);
}

/* The boundary is a digest of the old message, which therefore cannot hold it. */
static void write_mixed(const struct letter *letter, struct slice text, struct slice line_end,
                        struct buffer *out)
{
    struct digest digest = hmac(&(struct digest){ 0 }, "mail boundary", letter->message);
    char boundary[2 * BOUNDARY_BYTES + 1] = { 0 };
    hex_encode(slice_head(digest_slice(&digest), BOUNDARY_BYTES), boundary);
    buffer_printf(out, "Content-Type: multipart/mixed; boundary=\"%s\"%.*s", boundary, SLICE_ARG(line_end));
    for (size_t i = 0; i <= letter->attachments.count; i++) {
        buffer_printf(out, "%.*s--%s%.*s", SLICE_ARG(line_end), boundary, SLICE_ARG(line_end));
        if (i == 0)
            mime_write_text(text, line_end, out);
        else
            write_attachment(letter, letter->attachments.items[i - 1].entity, line_end, out);
    }
    buffer_printf(out, "%.*s--%s--%.*s", SLICE_ARG(line_end), boundary, SLICE_ARG(line_end));
}

static bool has_header(struct slice head, const char *name)
{
    struct slice value;
    return mime_find(head, slice_of(name), &value) > 0;
}

static void write_body(const struct letter *letter, const struct form *form, struct slice line_end,
                       struct buffer *out)
{
    if (!form->is_text_changed) {
        buffer_add(out, line_end);
        buffer_add(out, letter->entity.body);
        return;
    }
    if (!has_header(letter->entity.head, "mime-version"))
        buffer_printf(out, "MIME-Version: 1.0%.*s", SLICE_ARG(line_end));
    if (letter->attachments.count > 0)
        write_mixed(letter, form->text, line_end, out);
    else
        mime_write_text(form->text, line_end, out);
}

static bool rebuild(const struct letter *letter, struct form *form, struct buffer *out, struct error *error)
{
    if (!note_changes(letter, form)) {
        buffer_add(out, letter->message);
        return true;
    }
    if (letter->doubts & DOUBT_TOO_COMPLEX)
        return FAIL(error, "this mail has too many headers or parts to be rebuilt; give a whole message");
    struct slice after_first = slice_from(letter->message, slice_first_line(letter->message).len);
    struct slice line_end = slice_starts_with(after_first, SLICE("\n")) ? SLICE("\n") : SLICE("\r\n");
    if (!write_changed(form, line_end, out, error))
        return false;
    copy_unchanged(letter->entity.head, form, line_end, out);
    write_body(letter, form, line_end, out);
    return true;
}

static bool is_whole_message(struct slice head)
{
    return has_header(head, "mime-version") || has_header(head, "content-type");
}

bool letter_write_edited(const struct letter *letter, struct slice edit, struct buffer *out,
                         struct error *error)
{
    struct mime_entity entity = mime_split(edit);
    if (is_whole_message(entity.head)) {
        buffer_add(out, edit);
        return true;
    }
    struct form form = { .text = entity.body };
    bool ok = (text_is_plain(edit) || FAIL(error, "the edit is not UTF-8 text; save it as UTF-8")) &&
              read_form(entity.head, &form, error) && rebuild(letter, &form, out, error);
    for (size_t line = 0; line < LINES; line++)
        buffer_free(&form.lines[line]);
    return ok;
}
