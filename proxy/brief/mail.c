/* The brief of a mail. */
#include "builder.h"

#include "letter.h"

#include "keygate/inspect/text.h"

enum { LISTED_MAX = 100, HEADER_SHOWN_MAX = 1024, NAMES_MAX = 300, TEXT_READ_MAX = 512 * 1024 };

static const struct {
    unsigned doubt;
    const char *warning;
} doubts[] = {
    { DOUBT_MALFORMED, "The mail is malformed, so a server may find other recipients or text in it." },
    { DOUBT_ADDRESS,
      "Some recipients are not plain addresses. Their header is shown whole, and may reach others." },
    { DOUBT_RESENT, "The mail has Resent- headers. Their recipients are listed with the others." },
    { DOUBT_REPEATED, "The mail repeats a header that it may have only once, so readers may differ on it." },
    { DOUBT_ENCODING,
      "Some of the mail is in an unknown or broken charset or encoding, so it may read differently." },
    { DOUBT_OUTSIDE_PARTS, "The mail has text outside its parts, which is not shown." },
    { DOUBT_TOO_COMPLEX,
      "The mail has too many headers or parts to read. Recipients, text or attachments may be missing here." },
    { DOUBT_TWO_NAMES, "An attachment has a second or unclear name, which its recipient may see instead." },
    { DOUBT_ALTERNATIVE,
      "An attachment is offered in place of the text, and its recipient may see only that." },
};

static json_t *excerpt_of(struct builder *builder, struct slice text, size_t most, const char *member)
{
    struct buffer excerpt = { 0 };
    if (!write_excerpt(text, most, &excerpt))
        builder_note_cut(builder, member);
    json_t *string = excerpt.failed ? NULL : json_stringn(buffer_slice(&excerpt).ptr, excerpt.len);
    buffer_free(&excerpt);
    return string;
}

static void put(struct builder *builder, json_t *object, const char *name, json_t *value)
{
    builder->failed |= json_object_set_new(object, name, value) != 0;
}

static void append(struct builder *builder, json_t *array, json_t *value)
{
    builder->failed |= json_array_append_new(array, value) != 0;
}

/* Returns how many there are. */
static size_t list_recipients(struct builder *builder, const struct letter *letter, enum recipient_kind kind)
{
    static const char *const members[] = { "to", "cc", "bcc" };
    static const char *const marks[] = { "", "Cc: ", "Bcc: " };
    json_t *list = json_array();
    struct buffer item = { 0 };
    size_t count = 0;
    for (struct slice rest = buffer_slice(&letter->recipients[kind]); rest.len > 0; count++) {
        struct slice address = slice_next(&rest, '\0');
        if (count < LISTED_MAX)
            append(builder, list, excerpt_of(builder, address, NAME_SHOWN_MAX, members[kind]));
        buffer_truncate(&item, 0);
        buffer_add_text(&item, marks[kind]);
        buffer_add(&item, address);
        passage_add(&builder->audience, buffer_slice(&item), NAME_SHOWN_MAX);
        builder->failed |= item.failed;
    }
    if (count > LISTED_MAX) {
        append(builder, list, json_sprintf("and %zu more", count - LISTED_MAX));
        builder_note_cut(builder, members[kind]);
    }
    put(builder, builder->mail, members[kind], list);
    buffer_free(&item);
    return count;
}

static void list_attachments(struct builder *builder, const struct letter *letter)
{
    json_t *list = json_array();
    size_t count = letter->attachments.count;
    for (size_t i = 0; i < size_min(count, LISTED_MAX); i++) {
        const struct attachment *file = &letter->attachments.items[i];
        json_t *item = json_object();
        put(builder, item, "name", excerpt_of(builder, file->name, NAME_SHOWN_MAX, "attachments"));
        put(builder, item, "type", excerpt_of(builder, file->type, NAME_SHOWN_MAX, "attachments"));
        put(builder, item, "size", json_integer((json_int_t)file->size));
        append(builder, list, item);
    }
    if (count > LISTED_MAX) {
        builder_warn(builder, "The mail has %zu more attachments than are listed.", count - LISTED_MAX);
        builder_note_cut(builder, "attachments");
    }
    put(builder, builder->mail, "attachments", list);
}

static struct datum *take_datum(struct builder *builder, const char *pointer)
{
    size_t next = 0;
    struct datum *datum = builder_select(builder, slice_of(pointer), &next);
    if (datum && !datum->is_in_query)
        datum->is_shown = true;
    return datum && !datum->is_in_query ? datum : NULL;
}

static json_t *thread_of(struct builder *builder, const struct letter *letter)
{
    struct datum *id = take_datum(builder, "/threadId");
    id = id ? id : take_datum(builder, "/message/threadId");
    struct slice parent = buffer_slice(&letter->in_reply_to);
    struct buffer text = { .cap = SIZE_MAX };
    buffer_add(&text, id ? id->value : SLICE(""));
    if (parent.len > 0)
        buffer_printf(&text, "%sin reply to %.*s", text.len > 0 ? ", " : "", SLICE_ARG(parent));
    json_t *thread =
        text.len > 0 ? excerpt_of(builder, buffer_slice(&text), HEADER_SHOWN_MAX, "thread") : json_null();
    builder->failed |= text.failed;
    buffer_free(&text);
    return thread;
}

/* A mail can be planted in a request to some other API, to draw the eye from what that API will read. */
static void show_other_fields(struct builder *builder, bool is_decoy)
{
    static const char *const transport[] = { "alt=json",          "uploadType=media", "uploadType=multipart",
                                             "prettyPrint=false", "prettyPrint=true", NULL };
    static const char *const usual[] = { "id", "labelIds", "message.id", "message.labelIds", NULL };
    struct buffer pair = { 0 };
    for (size_t i = 0; i < builder->data.count; i++) {
        struct datum *datum = &builder->data.items[i];
        struct slice label = datum->label;
        buffer_truncate(&pair, 0);
        buffer_printf(&pair, "%.*s=%.*s", SLICE_ARG(label), SLICE_ARG(slice_head(datum->value, NAMES_MAX)));
        datum->is_shown |= datum->is_in_query && text_is_among(buffer_slice(&pair), transport);
        if (is_decoy || (!datum->is_shown && !text_is_among(slice_next(&label, '['), usual)))
            builder_warn(
                builder,
                "The request has other fields besides the mail, and the server may read only those.");
    }
    buffer_free(&pair);
    builder_show_rest(builder);
}

static bool has_same_words(struct slice a, struct slice b)
{
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a.len && text_is_space(a.ptr[i]))
            i++;
        while (j < b.len && text_is_space(b.ptr[j]))
            j++;
        if (i == a.len || j == b.len || a.ptr[i] != b.ptr[j])
            return i == a.len && j == b.len;
    }
}

static void show_text(struct builder *builder, const struct letter *letter)
{
    struct slice text = text_trim(buffer_slice(&letter->text)), html = buffer_slice(&letter->html_text);
    bool differs = html.len > 0 && !has_same_words(text, html);
    if (builder->content.items > 0)
        passage_add(&builder->content, SLICE(""), 0);
    passage_add(&builder->content, text,
                CONTENT_MAX - (differs ? size_min(html.len + NAMES_MAX, CONTENT_MAX / 2) : 0));
    if (differs) {
        passage_add(&builder->content, SLICE("\nThe HTML version, which most readers see:"), CONTENT_MAX);
        passage_add(&builder->content, html, CONTENT_MAX);
        builder_warn(builder, "The mail's HTML version differs from its plain text. Both are shown.");
    } else if (letter->has_html) {
        builder_warn(builder, "The mail has HTML, whose markup is not shown and may change how it reads.");
    }
}

static void tell_of_unread(struct builder *builder, const struct letter *letter)
{
    if (letter->doubts & DOUBT_TOO_COMPLEX)
        passage_end_early(&builder->content, "more of the mail");
    else if (letter->text_unread > 0)
        passage_end_early(&builder->content, "more text");
}

static void warn_of_headers(struct builder *builder, struct slice head)
{
    static const char *const accounted_for[] = { "",
                                                 "from",
                                                 "subject",
                                                 "date",
                                                 "in-reply-to",
                                                 "references",
                                                 "message-id",
                                                 "mime-version",
                                                 "content-type",
                                                 "content-transfer-encoding",
                                                 "content-disposition",
                                                 NULL };
    struct passage names = { .room = NAMES_MAX, .separator = ", " };
    for (struct mime_header header; mime_next_header(&head, &header);) {
        if (slice_equal_nocase(header.name, SLICE("reply-to")))
            builder_warn(builder, "Replies go to %s.", builder_quote(builder, header.value));
        else if (recipient_kind_of(header.name) == RECIPIENT_KINDS &&
                 !text_is_among(header.name, accounted_for))
            passage_add(&names, header.name, NAMES_MAX / 4);
    }
    struct slice text = passage_finish(&names);
    if (names.items > 0)
        builder_warn(builder, "The mail has headers that are not shown: %.*s.", SLICE_ARG(text));
    builder->failed |= names.text.failed;
    buffer_free(&names.text);
}

static void warn(struct builder *builder, const struct envelope *envelope, const struct letter *letter)
{
    if (envelope->is_doubtful)
        builder_warn(builder,
                     "The request holds more than one clear message, so the server may read another.");
    for (size_t i = 0; i < COUNT_OF(doubts); i++) {
        if (letter->doubts & doubts[i].doubt)
            builder_warn(builder, "%s", doubts[i].warning);
    }
    warn_of_headers(builder, slice_head(letter->entity.head, LETTER_HEAD_MAX));
}

static void write_impact(struct builder *builder, size_t recipients, size_t files, struct buffer *out)
{
    bool is_draft = builder->effect == EFFECT_DRAFT;
    buffer_printf(out, "%s for %zu recipient%s", is_draft ? "Saves a draft of a mail" : "Hands over a mail",
                  recipients, recipients == 1 ? "" : "s");
    if (files > 0)
        buffer_printf(out, ", with %zu attachment%s,", files, files == 1 ? "" : "s");
    buffer_printf(out, is_draft ? " at %s. It is not sent." : " to %s. Once sent, it cannot be recalled.",
                  builder_host(builder));
}

static void describe(struct builder *builder, const struct envelope *envelope, const struct letter *letter,
                     struct buffer *impact)
{
    size_t recipients = 0;
    json_t *mail = builder->mail = json_object();
    warn(builder, envelope, letter);
    struct slice others = buffer_slice(&builder->audience.text);
    put(builder, mail, "also_for", others.len > 0 ? json_stringn(others.ptr, others.len) : json_null());
    put(builder, mail, "from", excerpt_of(builder, buffer_slice(&letter->from), HEADER_SHOWN_MAX, "from"));
    for (enum recipient_kind kind = RECIPIENT_TO; kind < RECIPIENT_KINDS; kind++)
        recipients += list_recipients(builder, letter, kind);
    put(builder, mail, "subject",
        excerpt_of(builder, buffer_slice(&letter->subject), HEADER_SHOWN_MAX, "subject"));
    put(builder, mail, "thread", thread_of(builder, letter));
    list_attachments(builder, letter);
    put(builder, mail, "has_html", json_boolean(letter->has_html));
    if (envelope->pointer)
        take_datum(builder, envelope->pointer);
    show_other_fields(builder, envelope->has_other_members);
    show_text(builder, letter);
    tell_of_unread(builder, letter);
    write_impact(builder, recipients, letter->attachments.count, impact);
}

bool builder_describe_mail(struct builder *builder, struct buffer *impact)
{
    struct envelope envelope;
    struct letter letter = { 0 };
    bool is_mail = envelope_open(builder->request->fields, builder->body, &envelope);
    if (is_mail && envelope.resource.len > 0)
        builder_read_json(builder, envelope.resource);
    if (is_mail && letter_read(envelope.message, TEXT_READ_MAX, &letter))
        describe(builder, &envelope, &letter, impact);
    else
        builder->failed |= is_mail || envelope.decoded.failed;
    letter_free(&letter);
    envelope_free(&envelope);
    return is_mail;
}
