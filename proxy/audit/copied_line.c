#include "keygate/audit/copied_line.h"

#include "keygate/base/view.h"

/* No string can hold the member's start, since its quotes are escaped. */
static struct slice node_as_written(struct slice text)
{
    struct slice member = SLICE(",\"node\":\""), node = { 0 };
    for (size_t at; (at = slice_find(text, member)) < text.len;) {
        text = slice_from(text, at + member.len);
        node = slice_next(&text, '"');
    }
    return node;
}

/* Far quicker than parsing. */
static bool describe_as_written(struct copied_line *copied)
{
    struct slice text = copied->line.text;
    struct chained chained;
    if (!chain_parse(text, &chained) || !slice_skip(&text, SLICE("{\"time\":\"")))
        return false;
    copied->self = chained.self;
    return time_parse(slice_next(&text, '"'), &copied->time) &&
           slice_to_string(node_as_written(text), copied->node.text, sizeof copied->node.text);
}

/* For a line that a collector has parsed and written again. */
static bool describe_by_parsing(struct copied_line *copied)
{
    json_t *parsed = view_parse(copied->line.text, JSON_ALLOW_NUL, NULL);
    struct slice mac = slice_from(slice_at(parsed, "chain"), CHAIN_LINK_LEN);
    copied->self.seq = (uint64_t)number_at(parsed, "seq");
    if (mac.len == CHAIN_MAC_LEN)
        memcpy(copied->self.mac, mac.ptr, mac.len);
    bool ok = text_at(parsed, "event")[0] && time_parse(slice_at(parsed, "time"), &copied->time) &&
              slice_to_string(slice_of(text_at(parsed, "node")), copied->node.text, sizeof copied->node.text);
    json_decref(parsed);
    return ok;
}

bool copied_line_parse(struct log_line line, struct copied_line *copied)
{
    slice_skip(&line.text, SLICE("\xef\xbb\xbf"));
    line.text.len -= slice_ends_with(line.text, SLICE("\r"));
    line.text = slice_trim(line.text);
    *copied = (struct copied_line){ .line = line, .is_log_line = true };
    if (!describe_as_written(copied) && !describe_by_parsing(copied))
        *copied = (struct copied_line){ .line = line };
    return line.text.len > 0;
}
