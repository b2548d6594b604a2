/* Just enough of a name server (RFC 1035) to give out stand-in addresses. It asks no other. */
#include "keygate/jail/relay.h"

#include "keygate/http/host.h"

enum { HEADER_SIZE = 12, LABEL_MAX = 63, TYPE_A = 1, IS_REPLY_OR_NO_QUERY = 0xf800, NO_SUCH_NAME = 3 };

static bool is_in_label(char c)
{
    return ascii_is_alnum(c) || c == '-' || c == '_';
}

/* Leaves `name` empty if it cannot be a host's. */
static bool take_name(struct slice *rest, struct buffer *name)
{
    bool is_host = true;
    for (struct slice label; slice_take_counted(rest, 1, &label) && label.len <= LABEL_MAX;) {
        if (label.len == 0) {
            buffer_truncate(name, is_host && name->len < HOST_SIZE ? name->len : 0);
            return true;
        }
        is_host &= slice_all(label, is_in_label);
        buffer_add_text(name, name->len > 0 ? "." : "");
        for (size_t i = 0; i < label.len; i++)
            buffer_add_byte(name, ascii_lower(label.ptr[i]));
    }
    return false;
}

/* Takes a message's header. False unless the message is a query with one question. */
static bool take_header(struct slice *rest, struct slice *id)
{
    struct slice other_counts;
    uint64_t flags, questions;
    if (!slice_take(rest, 2, id))
        return false;
    if (!slice_take_number(rest, 2, &flags) || (flags & IS_REPLY_OR_NO_QUERY))
        return false;
    if (!slice_take_number(rest, 2, &questions) || questions != 1)
        return false;
    return slice_take(rest, 6, &other_counts);
}

static bool take_question(struct slice *rest, struct buffer *name, uint64_t *type)
{
    struct slice class;
    return take_name(rest, name) && slice_take_number(rest, 2, type) && slice_take(rest, 2, &class);
}

void relay_answer(struct slice query, relay_resolver *resolve, void *context, struct buffer *reply)
{
    struct slice rest = query, id;
    struct buffer name = { 0 };
    uint64_t type;
    if (take_header(&rest, &id) && take_question(&rest, &name, &type)) {
        uint32_t address = name.len > 0 ? resolve(context, buffer_string(&name)) : 0;
        bool answers = address && type == TYPE_A;
        const char header[] = {
            (char)0x85, (char)(0x80 | (address ? 0 : NO_SUCH_NAME)), 0, 1, 0, (char)answers, 0, 0, 0, 0
        };
        buffer_add(reply, id);
        buffer_add(reply, (struct slice){ header, sizeof header });
        buffer_add(reply, slice_from(slice_head(query, query.len - rest.len), HEADER_SIZE));
        /* The question's name, type A, class IN, for an hour, and four bytes. */
        buffer_add(reply, answers ? SLICE("\xc0\x0c\0\1\0\1\0\0\x0e\x10\0\4") : SLICE(""));
        for (int shift = 24; answers && shift >= 0; shift -= 8)
            buffer_add_byte(reply, (char)(address >> shift));
    }
    buffer_free(&name);
}
