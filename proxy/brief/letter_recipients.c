/* Turns the addresses that a person typed into a header that every mail parser reads alike. */
#include "letter_parts.h"

#include "keygate/inspect/mail.h"
#include "keygate/inspect/text.h"

enum { ADDRESS_MAX = 254, QUOTED_NAME_MAX = 200 };

static struct slice take_mailbox(struct slice *list)
{
    size_t len = 0;
    for (bool is_quoted = false; len < list->len && (is_quoted || !ascii_is_one_of(list->ptr[len], ",;"));
         len++)
        is_quoted ^= list->ptr[len] == '"';
    struct slice mailbox = text_trim(slice_head(*list, len));
    *list = slice_from(*list, len + 1);
    return mailbox;
}

static bool is_address(struct slice text)
{
    struct operations found = { 0 };
    bool is = text.len <= ADDRESS_MAX && slice_find(text, SLICE("=?")) == text.len &&
              !mail_read_addresses(text, &found).kind && found.count == 1 &&
              slice_equal(slice_head(buffer_slice(&found.names), found.names.len - 1), text);
    buffer_free(&found.names);
    return is;
}

static bool is_quotable(char c)
{
    return c >= ' ' && c <= '~' && !ascii_is_one_of(c, "\"\\=");
}

static bool needs_no_quotes(char c)
{
    return ascii_is_alnum(c) || c == ' ';
}

static void write_name(struct slice name, struct slice line_end, struct buffer *out)
{
    const char *quote = slice_all(name, needs_no_quotes) ? "" : "\"";
    if (name.len <= QUOTED_NAME_MAX && slice_all(name, is_quotable))
        buffer_printf(out, "%s%.*s%s", quote, SLICE_ARG(name), quote);
    else
        mime_encode_words(name, line_end, out);
}

static bool write_mailbox(struct slice mailbox, struct slice line_end, struct buffer *out)
{
    struct slice name = SLICE(""), address = mailbox;
    if (slice_ends_with(mailbox, SLICE(">")) && slice_take_until(&address, '<', &name))
        address = text_trim(slice_head(address, address.len - 1));
    name = text_trim(name);
    if (name.len >= 2 && name.ptr[0] == '"' && name.ptr[name.len - 1] == '"')
        name = slice_head(slice_from(name, 1), name.len - 2);
    /* An @ in the name is most often an address that lacks its comma. */
    if (!is_address(address) || (slice_has(name, '@') && !slice_equal(name, address)))
        return false;
    bool is_named = name.len > 0 && !slice_equal(name, address);
    if (is_named)
        write_name(name, line_end, out);
    buffer_printf(out, is_named ? " <%.*s>" : "%.*s", SLICE_ARG(address));
    return true;
}

bool letter_write_recipients(const char *name, struct slice list, struct slice line_end, struct buffer *out,
                             struct error *error)
{
    size_t count = 0;
    while (list.len > 0) {
        struct slice mailbox = take_mailbox(&list);
        if (mailbox.len == 0)
            continue;
        if (count++ == 0)
            buffer_printf(out, "%s: ", name);
        else
            buffer_printf(out, ",%.*s ", SLICE_ARG(line_end));
        if (!write_mailbox(mailbox, line_end, out))
            return FAIL(error,
                        "'%.*s' under %s is not an address such as ann@example.com or Ann <ann@example.com>; "
                        "put commas between addresses",
                        SLICE_ARG(text_head(mailbox, ADDRESS_MAX)), name);
    }
    if (count > 0)
        buffer_add(out, line_end);
    return true;
}
