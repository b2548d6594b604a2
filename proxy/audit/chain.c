#include "keygate/audit/chain.h"

#include "keygate/base/encoding.h"

#define OPENS_FILE ",\"opens_file\":true"
#define PURPOSE "line"
#define SEQ ",\"seq\":"
#define CHAIN ",\"chain\":\""
#define CLOSE "\"}"

enum { AFTER_LINK = CHAIN_MAC_LEN + sizeof CLOSE - 1 };

static struct slice link_to(const struct checkpoint *previous)
{
    return previous->seq == 0 ? SLICE("0000000000000000") : (struct slice){ previous->mac, CHAIN_LINK_LEN };
}

static void spell_mac(struct digest digest, char mac[CHAIN_MAC_LEN])
{
    hex_encode(slice_head(digest_slice(&digest), CHAIN_MAC_LEN / 2), mac);
}

void chain_append(const struct hmac_key *key, struct checkpoint *head, bool opens_file, size_t line_start,
                  struct buffer *out)
{
    if (opens_file)
        buffer_add(out, SLICE(OPENS_FILE));
    buffer_add(out, SLICE(SEQ));
    buffer_add_number(out, head->seq + 1);
    buffer_add(out, SLICE(CHAIN));
    buffer_add(out, link_to(head));
    head->seq++;
    spell_mac(hmac_with(key, PURPOSE, slice_from(buffer_slice(out), line_start)), head->mac);
    buffer_add(out, (struct slice){ head->mac, CHAIN_MAC_LEN });
    buffer_add(out, SLICE(CLOSE "\n"));
}

static bool take_last(struct slice *text, size_t count, struct slice *taken)
{
    if (count > text->len)
        return false;
    *taken = slice_from(*text, text->len - count);
    text->len -= count;
    return true;
}

static bool skip_last(struct slice *text, struct slice end)
{
    struct slice taken;
    return slice_ends_with(*text, end) && take_last(text, end.len, &taken);
}

bool chain_parse(struct slice line, struct chained *chained)
{
    struct slice mac, digits;
    if (!skip_last(&line, SLICE(CLOSE)) || !take_last(&line, CHAIN_MAC_LEN, &mac) ||
        !take_last(&line, CHAIN_LINK_LEN, &chained->link) || !skip_last(&line, SLICE(CHAIN)))
        return false;
    size_t count = 0;
    while (count < line.len && ascii_is_digit(line.ptr[line.len - 1 - count]))
        count++;
    if (!take_last(&line, count, &digits) || !skip_last(&line, SLICE(SEQ)))
        return false;
    chained->opens_file = slice_ends_with(line, SLICE(OPENS_FILE));
    return slice_to_number(digits, INT64_MAX, &chained->self.seq) &&
           slice_to_string(mac, chained->self.mac, sizeof chained->self.mac);
}

bool chain_is_authentic(const struct digest *key, struct slice line)
{
    char mac[CHAIN_MAC_LEN];
    spell_mac(hmac(key, PURPOSE, slice_head(line, line.len - AFTER_LINK)), mac);
    return slice_starts_with(slice_from(line, line.len - AFTER_LINK), (struct slice){ mac, sizeof mac });
}

bool chain_follows(const struct chained *chained, const struct checkpoint *previous)
{
    return chained->self.seq == previous->seq + 1 && slice_equal(chained->link, link_to(previous));
}
