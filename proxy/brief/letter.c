/* A mail's headers, as a person is shown them. */
#include "letter_parts.h"

#include "keygate/inspect/mail.h"
#include "keygate/inspect/text.h"

/* Names are left out, since one can be made to look like an address. */
static void add_addresses(struct letter *letter, struct slice value, struct buffer *list)
{
    struct operations found = { 0 };
    if (!mail_read_addresses(value, &found).kind) {
        buffer_add(list, buffer_slice(&found.names));
    } else {
        letter->doubts |= DOUBT_ADDRESS;
        text_write_utf8(value, list); /* Undecoded: an encoded word can hide an address that parsers find. */
        buffer_add_byte(list, '\0');
    }
    buffer_free(&found.names);
}

/* Readers differ on which of two headers counts, so both are shown. */
static void add_single(struct letter *letter, struct slice value, struct buffer *text)
{
    if (text->len > 0) {
        letter->doubts |= DOUBT_REPEATED;
        buffer_add_text(text, " | ");
    }
    letter->doubts |= mime_decode_words(value, text) ? 0 : DOUBT_ENCODING;
}

static void add_sender(struct letter *letter, struct slice value)
{
    struct buffer list = { 0 };
    struct operations found = { 0 };
    bool is_plain = !mail_read_addresses(value, &found).kind && found.count == 1;
    mime_decode_words(value, &list);
    /* A name is worth seeing, unless it could pass for the address. */
    struct slice after = buffer_slice(&list), names = buffer_slice(&found.names);
    slice_next(&after, '@');
    add_single(letter, is_plain && slice_has(after, '@') ? slice_next(&names, '\0') : value, &letter->from);
    buffer_free(&list);
    buffer_free(&found.names);
}

static void read_header(struct letter *letter, const struct mime_header *header)
{
    enum recipient_kind kind = recipient_kind_of(header->name);
    if (slice_equal_nocase(slice_head(header->name, 7), SLICE("resent-")))
        letter->doubts |= DOUBT_RESENT;
    if (header->name.len == 0 || header->whole.ptr[header->name.len] != ':')
        letter->doubts |= DOUBT_MALFORMED;
    if (kind < RECIPIENT_KINDS)
        add_addresses(letter, header->value, &letter->recipients[kind]);
    else if (slice_equal_nocase(header->name, SLICE("from")))
        add_sender(letter, header->value);
    else if (slice_equal_nocase(header->name, SLICE("subject")))
        add_single(letter, header->value, &letter->subject);
    else if (slice_equal_nocase(header->name, SLICE("in-reply-to")))
        add_single(letter, header->value, &letter->in_reply_to);
}

/* With line ends of two kinds, readers differ on where a header ends, and on where they all do. */
static bool is_regular(struct slice head)
{
    bool has_cr = slice_has(head, '\r');
    for (size_t i = 0; i < head.len; i++) {
        char c = head.ptr[i];
        bool is_paired =
            c == '\r' ? i + 1 < head.len && head.ptr[i + 1] == '\n' : i > 0 && head.ptr[i - 1] == '\r';
        if (c == '\r' || c == '\n' ? has_cr && !is_paired : (unsigned char)c < ' ' && c != '\t')
            return false;
    }
    return true;
}

bool letter_read(struct slice message, size_t text_max, struct letter *letter)
{
    *letter = (struct letter){
        .message = message, .entity = mime_split(message), .text.cap = SIZE_MAX, .html_text.cap = SIZE_MAX
    };
    struct slice head = slice_head(letter->entity.head, LETTER_HEAD_MAX);
    if (!is_regular(slice_head(message, message.len - letter->entity.body.len)))
        letter->doubts |= DOUBT_MALFORMED;
    for (struct mime_header header; mime_next_header(&head, &header);)
        read_header(letter, &header);
    letter_read_body(letter, text_max);

    bool failed = letter->arena.failed || letter->from.failed || letter->subject.failed ||
                  letter->in_reply_to.failed || letter->text.failed || letter->html_text.failed;
    for (size_t i = 0; i < RECIPIENT_KINDS; i++)
        failed |= letter->recipients[i].failed;
    return !failed;
}

void letter_write_whole(const struct letter *letter, struct buffer *out)
{
    text_write_utf8(text_trim(slice_head(letter->entity.head, LETTER_HEAD_MAX)), out);
    buffer_add_text(out, "\n\n");
    buffer_add(out, buffer_slice(&letter->text));
    buffer_add_text(out, letter->html_text.len > 0 ? "\n\nThe HTML version:\n" : "");
    buffer_add(out, buffer_slice(&letter->html_text));
    if (letter->text_unread > 0)
        buffer_printf(out, "\n… (%zu more bytes)", letter->text_unread);
}

void letter_free(struct letter *letter)
{
    for (size_t i = 0; i < RECIPIENT_KINDS; i++)
        buffer_free(&letter->recipients[i]);
    buffer_free(&letter->from);
    buffer_free(&letter->subject);
    buffer_free(&letter->in_reply_to);
    buffer_free(&letter->text);
    buffer_free(&letter->html_text);
    arena_free(&letter->arena);
}
