/* A body as text to edit, and the body that an edit makes. */
#include "builder.h"

#include "letter.h"

#include "keygate/inspect/git.h"
#include "keygate/inspect/media.h"
#include "keygate/inspect/multipart.h"
#include "keygate/inspect/text.h"

#define BYTE_ORDER_MARK SLICE("\xef\xbb\xbf")

/* The thread that writes this text out is also the one that pauses and revokes. */
enum { EDITABLE_MAX = 1024 * 1024 };

static bool read_content(struct inspection *inspection, struct slice *content)
{
    return !git_type_is_push(inspection->request) && !inspection_content(inspection, content).kind &&
           content->len > 0;
}

/* Where the server may read another message, editing this one would give false comfort. */
static bool open_mail(struct fields fields, struct slice content, struct envelope *envelope)
{
    return envelope_open(fields, content, envelope) && !envelope->is_doubtful && !envelope->has_other_members;
}

static bool write_editable(struct fields fields, struct slice content, struct buffer *text)
{
    struct envelope envelope;
    struct letter letter = { 0 };
    bool is_mail = open_mail(fields, content, &envelope);
    bool ok = is_mail ? letter_read(envelope.message, EDITABLE_MAX, &letter) && letter.text_unread == 0
                      : content.len <= EDITABLE_MAX && text_is_plain(content);
    if (ok && is_mail)
        letter_write_editable(&letter, text);
    else if (ok)
        buffer_add(text, content);
    letter_free(&letter);
    envelope_free(&envelope);
    return ok;
}

bool brief_editable(const struct request *request, struct slice body, size_t limit, struct buffer *text)
{
    struct inspection inspection;
    struct slice content;
    brief_inspect(&inspection, request, body, limit);
    text->cap = SIZE_MAX;
    bool ok = read_content(&inspection, &content) && write_editable(request->fields, content, text);
    inspection_free(&inspection);
    return ok && !text->failed;
}

bool brief_mail_text(const struct request *request, struct slice body, size_t limit, struct buffer *text)
{
    struct inspection inspection;
    struct slice content;
    struct envelope envelope = { 0 };
    struct letter letter = { 0 };
    brief_inspect(&inspection, request, body, limit);
    text->cap = SIZE_MAX;
    bool ok = read_content(&inspection, &content) && envelope_open(request->fields, content, &envelope) &&
              letter_read(envelope.message, EDITABLE_MAX, &letter);
    if (ok)
        letter_write_whole(&letter, text);
    letter_free(&letter);
    envelope_free(&envelope);
    inspection_free(&inspection);
    return ok && !text->failed;
}

static size_t count_of(struct slice text, struct slice part)
{
    size_t count = 0;
    for (size_t at; (at = slice_find(text, part)) < text.len; count++)
        text = slice_from(text, at + part.len);
    return count;
}

/* Editors and browsers change line ends unasked, so those of the original are restored if it had one kind. */
static void write_like(struct slice original, struct slice edit, struct buffer *out)
{
    size_t pairs = count_of(original, SLICE("\r\n")), returns = count_of(original, SLICE("\r"));
    if (returns == 0)
        text_write_lines(edit, SLICE("\n"), out);
    else if (pairs == returns && pairs == count_of(original, SLICE("\n")))
        text_write_lines(edit, SLICE("\r\n"), out);
    else
        buffer_add(out, edit);
}

static bool has_sound_parts(struct fields fields, struct slice body)
{
    struct multipart parts = multipart_start_any_line_end(fields, body);
    for (struct part part; multipart_next_part(&parts, &part);)
        continue;
    return !parts.failed;
}

static bool check_type(struct fields fields, struct slice original, struct slice body, struct error *error)
{
    struct slice root;
    json_error_t fault = { 0 };
    if (media_of(fields) == MEDIA_JSON && !json_check(body, &root)) {
        json_decref(view_parse(body, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &fault));
        return fault.line > 0 && fault.text[0]
                   ? FAIL(error, "the edit is not valid JSON: see line %d, column %d", fault.line,
                          fault.column)
                   : FAIL(error, "the edit is not valid JSON, or nests over %d deep", JSON_DEPTH_MAX);
    }
    if (media_of(fields) == MEDIA_MULTIPART && has_sound_parts(fields, original) &&
        !has_sound_parts(fields, body))
        return FAIL(error, "the edit breaks the multipart body: keep its boundary lines and line ends");
    return true;
}

static bool edit_text(struct fields fields, struct slice original, struct slice edit, struct buffer *edited,
                      struct error *error)
{
    if (!text_is_plain(original))
        return FAIL(error, "this request's body is not text, so it cannot be edited");
    if (!text_is_plain(edit))
        return FAIL(error, "the edit is not UTF-8 text; save it as UTF-8");
    /* In a form, a final line end would become a part of the last value. */
    while (media_of(fields) == MEDIA_FORM && !slice_ends_with(original, SLICE("\n")) && edit.len > 0 &&
           ascii_is_one_of(edit.ptr[edit.len - 1], "\r\n"))
        edit.len--;
    if (slice_starts_with(original, BYTE_ORDER_MARK))
        buffer_add(edited, BYTE_ORDER_MARK);
    write_like(original, edit, edited);
    return true;
}

static bool edit_mail(const struct envelope *envelope, struct slice edit, struct buffer *edited,
                      struct error *error)
{
    struct letter letter;
    struct buffer message = { .cap = SIZE_MAX };
    bool ok = (letter_read(envelope->message, SIZE_MAX, &letter) ||
               FAIL(error, "there is no memory for the edit")) &&
              letter_write_edited(&letter, edit, &message, error) &&
              envelope_write(envelope, buffer_slice(&message), edited, error);
    edited->failed |= message.failed;
    buffer_free(&message);
    letter_free(&letter);
    return ok;
}

/* Whether the edit replaces the JSON or the upload around the mail too. */
static bool is_whole_body(struct fields fields, struct slice edit)
{
    return media_of(fields) == MEDIA_JSON
               ? json_opens_with(json_skip_space(edit), '{')
               : media_of(fields) == MEDIA_MULTIPART && slice_starts_with(text_trim(edit), SLICE("--"));
}

static bool edit_content(struct fields fields, struct slice content, struct slice edit, struct buffer *edited,
                         struct error *error)
{
    struct envelope envelope;
    bool ok = true;
    if (!open_mail(fields, content, &envelope))
        ok = edit_text(fields, content, edit, edited, error);
    else if (is_whole_body(fields, edit))
        buffer_add(edited, edit);
    else
        ok = edit_mail(&envelope, edit, edited, error);
    envelope_free(&envelope);
    return ok;
}

static bool edit_and_check(struct fields fields, struct slice content, size_t limit, struct slice edit,
                           struct buffer *edited, struct error *error)
{
    if (!edit_content(fields, content, edit, edited, error))
        return false;
    if (edited->failed)
        return FAIL(error, "there is no memory for the edit");
    if (edited->len > limit)
        return FAIL(error, "the edited body is larger than max_inspect");
    return check_type(fields, content, buffer_slice(edited), error);
}

bool brief_apply_edit(const struct request *request, struct slice body, size_t limit, struct slice edit,
                      struct buffer *edited, struct error *error)
{
    struct inspection inspection;
    struct slice content;
    brief_inspect(&inspection, request, body, limit);
    slice_skip(&edit, BYTE_ORDER_MARK);
    edited->cap = SIZE_MAX;
    bool ok = read_content(&inspection, &content) || FAIL(error, "this request has no body to edit");
    ok = ok && edit_and_check(request->fields, content, limit, edit, edited, error);
    if (!ok)
        buffer_truncate(edited, 0);
    inspection_free(&inspection);
    return ok;
}
