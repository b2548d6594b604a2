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

static json_t *excerpt_of(struct draft *draft, struct slice text, size_t most, const char *member)
{
    struct buffer excerpt = { 0 };
    if (!write_excerpt(text, most, &excerpt))
        draft_note_cut(draft, member);
    json_t *string = excerpt.failed ? NULL : json_stringn(buffer_slice(&excerpt).ptr, excerpt.len);
    buffer_free(&excerpt);
    return string;
}

static void put(struct draft *draft, json_t *object, const char *name, json_t *value)
{
    draft->failed |= json_object_set_new(object, name, value) != 0;
}

static void append(struct draft *draft, json_t *array, json_t *value)
{
    draft->failed |= json_array_append_new(array, value) != 0;
}

/* Returns how many there are. */
static size_t list_recipients(struct draft *draft, const struct letter *letter, enum recipient_kind kind)
{
    static const char *const members[] = { "to", "cc", "bcc" };
    static const char *const marks[] = { "", "Cc: ", "Bcc: " };
    json_t *list = json_array();
    struct buffer item = { 0 };
    size_t count = 0;
    for (struct slice rest = buffer_slice(&letter->recipients[kind]); rest.len > 0; count++) {
        struct slice address = slice_next(&rest, '\0');
        if (count < LISTED_MAX)
            append(draft, list, excerpt_of(draft, address, NAME_SHOWN_MAX, members[kind]));
        buffer_truncate(&item, 0);
        buffer_add_text(&item, marks[kind]);
        buffer_add(&item, address);
        passage_add(&draft->audience, buffer_slice(&item), NAME_SHOWN_MAX);
        draft->failed |= item.failed;
    }
    if (count > LISTED_MAX) {
        append(draft, list, json_sprintf("and %zu more", count - LISTED_MAX));
        draft_note_cut(draft, members[kind]);
    }
    put(draft, draft->mail, members[kind], list);
    buffer_free(&item);
    return count;
}

static void list_attachments(struct draft *draft, const struct letter *letter)
{
    json_t *list = json_array();
    size_t count = letter->attachments.count;
    for (size_t i = 0; i < size_min(count, LISTED_MAX); i++) {
        const struct attachment *file = &letter->attachments.items[i];
        json_t *item = json_object();
        put(draft, item, "name", excerpt_of(draft, file->name, NAME_SHOWN_MAX, "attachments"));
        put(draft, item, "type", excerpt_of(draft, file->type, NAME_SHOWN_MAX, "attachments"));
        put(draft, item, "size", json_integer((json_int_t)file->size));
        append(draft, list, item);
    }
    if (count > LISTED_MAX) {
        draft_warn(draft, "The mail has %zu more attachments than are listed.", count - LISTED_MAX);
        draft_note_cut(draft, "attachments");
    }
    put(draft, draft->mail, "attachments", list);
}

static struct datum *take_datum(struct draft *draft, const char *pointer)
{
    size_t next = 0;
    struct datum *datum = draft_select(draft, slice_of(pointer), &next);
    if (datum && !datum->is_in_query)
        datum->is_shown = true;
    return datum && !datum->is_in_query ? datum : NULL;
}

static json_t *thread_of(struct draft *draft, const struct letter *letter)
{
    struct datum *id = take_datum(draft, "/threadId");
    id = id ? id : take_datum(draft, "/message/threadId");
    struct slice parent = buffer_slice(&letter->in_reply_to);
    struct buffer text = { .cap = SIZE_MAX };
    buffer_add(&text, id ? id->value : SLICE(""));
    if (parent.len > 0)
        buffer_printf(&text, "%sin reply to %.*s", text.len > 0 ? ", " : "", SLICE_ARG(parent));
    json_t *thread =
        text.len > 0 ? excerpt_of(draft, buffer_slice(&text), HEADER_SHOWN_MAX, "thread") : json_null();
    draft->failed |= text.failed;
    buffer_free(&text);
    return thread;
}

/* A mail can be planted in a request to some other API, to draw the eye from what that API will read. */
static void show_other_fields(struct draft *draft, bool is_decoy)
{
    static const char *const transport[] = { "alt=json",          "uploadType=media", "uploadType=multipart",
                                             "prettyPrint=false", "prettyPrint=true", NULL };
    static const char *const usual[] = { "id", "labelIds", "message.id", "message.labelIds", NULL };
    struct buffer pair = { 0 };
    for (size_t i = 0; i < draft->data.count; i++) {
        struct datum *datum = &draft->data.items[i];
        struct slice label = datum->label;
        buffer_truncate(&pair, 0);
        buffer_printf(&pair, "%.*s=%.*s", SLICE_ARG(label), SLICE_ARG(slice_head(datum->value, NAMES_MAX)));
        datum->is_shown |= datum->is_in_query && text_is_among(buffer_slice(&pair), transport);
        if (is_decoy || (!datum->is_shown && !text_is_among(slice_next(&label, '['), usual)))
            draft_warn(draft,
                       "The request has other fields besides the mail, and the server may read only those.");
    }
    buffer_free(&pair);
    draft_show_rest(draft);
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

static void show_text(struct draft *draft, const struct letter *letter)
{
    struct slice text = text_trim(buffer_slice(&letter->text)), html = buffer_slice(&letter->html_text);
    bool differs = html.len > 0 && !has_same_words(text, html);
    if (draft->content.items > 0)
        passage_add(&draft->content, SLICE(""), 0);
    passage_add(&draft->content, text,
                CONTENT_MAX - (differs ? size_min(html.len + NAMES_MAX, CONTENT_MAX / 2) : 0));
    if (differs) {
        passage_add(&draft->content, SLICE("\nThe HTML version, which most readers see:"), CONTENT_MAX);
        passage_add(&draft->content, html, CONTENT_MAX);
        draft_warn(draft, "The mail's HTML version differs from its plain text. Both are shown.");
    } else if (letter->has_html) {
        draft_warn(draft, "The mail has HTML, whose markup is not shown and may change how it reads.");
    }
}

static void tell_of_unread(struct draft *draft, const struct letter *letter)
{
    if (letter->doubts & DOUBT_TOO_COMPLEX)
        passage_end_early(&draft->content, "more of the mail");
    else if (letter->text_unread > 0)
        passage_end_early(&draft->content, "more text");
}

static void warn_of_headers(struct draft *draft, struct slice head)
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
            draft_warn(draft, "Replies go to %s.", draft_quote(draft, header.value));
        else if (recipient_kind_of(header.name) == RECIPIENT_KINDS &&
                 !text_is_among(header.name, accounted_for))
            passage_add(&names, header.name, NAMES_MAX / 4);
    }
    struct slice text = passage_finish(&names);
    if (names.items > 0)
        draft_warn(draft, "The mail has headers that are not shown: %.*s.", SLICE_ARG(text));
    draft->failed |= names.text.failed;
    buffer_free(&names.text);
}

static void warn(struct draft *draft, const struct envelope *envelope, const struct letter *letter)
{
    if (envelope->is_doubtful)
        draft_warn(draft, "The request holds more than one clear message, so the server may read another.");
    for (size_t i = 0; i < COUNT_OF(doubts); i++) {
        if (letter->doubts & doubts[i].doubt)
            draft_warn(draft, "%s", doubts[i].warning);
    }
    warn_of_headers(draft, slice_head(letter->entity.head, LETTER_HEAD_MAX));
}

static void write_impact(struct draft *draft, size_t recipients, size_t files, struct buffer *out)
{
    bool is_draft = draft->effect == EFFECT_DRAFT;
    buffer_printf(out, "%s for %zu recipient%s", is_draft ? "Saves a draft of a mail" : "Hands over a mail",
                  recipients, recipients == 1 ? "" : "s");
    if (files > 0)
        buffer_printf(out, ", with %zu attachment%s,", files, files == 1 ? "" : "s");
    buffer_printf(out, is_draft ? " at %s. It is not sent." : " to %s. Once sent, it cannot be recalled.",
                  draft_host(draft));
}

static void describe(struct draft *draft, const struct envelope *envelope, const struct letter *letter,
                     struct buffer *impact)
{
    size_t recipients = 0;
    json_t *mail = draft->mail = json_object();
    warn(draft, envelope, letter);
    struct slice others = buffer_slice(&draft->audience.text);
    put(draft, mail, "also_for", others.len > 0 ? json_stringn(others.ptr, others.len) : json_null());
    put(draft, mail, "from", excerpt_of(draft, buffer_slice(&letter->from), HEADER_SHOWN_MAX, "from"));
    for (enum recipient_kind kind = RECIPIENT_TO; kind < RECIPIENT_KINDS; kind++)
        recipients += list_recipients(draft, letter, kind);
    put(draft, mail, "subject",
        excerpt_of(draft, buffer_slice(&letter->subject), HEADER_SHOWN_MAX, "subject"));
    put(draft, mail, "thread", thread_of(draft, letter));
    list_attachments(draft, letter);
    put(draft, mail, "has_html", json_boolean(letter->has_html));
    if (envelope->pointer)
        take_datum(draft, envelope->pointer);
    show_other_fields(draft, envelope->has_other_members);
    show_text(draft, letter);
    tell_of_unread(draft, letter);
    write_impact(draft, recipients, letter->attachments.count, impact);
}

bool draft_describe_mail(struct draft *draft, struct buffer *impact)
{
    struct envelope envelope;
    struct letter letter = { 0 };
    bool is_mail = envelope_open(draft->request->fields, draft->body, &envelope);
    if (is_mail && envelope.resource.len > 0)
        draft_read_json(draft, envelope.resource);
    if (is_mail && letter_read(envelope.message, TEXT_READ_MAX, &letter))
        describe(draft, &envelope, &letter, impact);
    else
        draft->failed |= is_mail || envelope.decoded.failed;
    letter_free(&letter);
    envelope_free(&envelope);
    return is_mail;
}
