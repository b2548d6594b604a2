/* Taking a response's framing off, and adding up its counts. */
#include "report_json.h"

#include "keygate/http/websocket.h"

/* An event of AWS has two lengths and a checksum, then headers, a payload and another checksum. */
enum { AWS_PRELUDE_LEN = 12, AWS_CHECKSUM_LEN = 4 };

bool usage_report_tokens(const struct usage_report *report, const struct usage_formats *formats,
                         struct token_usage *tokens)
{
    unsigned first = 0;
    while (first < formats->slot_count &&
           !(formats->slots[first].role == ROLE_INPUT && (report->seen >> first & 1)))
        first++;
    if (first == formats->slot_count)
        return false;

    uint64_t sums[ROLE_EXTRA_WRITTEN + 1] = { 0 };
    for (unsigned i = 0; i < formats->slot_count; i++) {
        if (formats->slots[i].format == formats->slots[first].format)
            sums[formats->slots[i].role] += report->counts[i];
    }
    uint64_t cached = size_min(sums[ROLE_CACHED], sums[ROLE_INPUT]);
    uint64_t rest = sums[ROLE_TOTAL] - size_min(sums[ROLE_TOTAL], sums[ROLE_INPUT]);
    *tokens = (struct token_usage){
        .input = sums[ROLE_INPUT] + sums[ROLE_EXTRA_CACHED] + sums[ROLE_EXTRA_WRITTEN],
        .output = rest > sums[ROLE_OUTPUT] ? rest : sums[ROLE_OUTPUT],
        .cached = cached + sums[ROLE_EXTRA_CACHED],
        .written = size_min(sums[ROLE_WRITTEN], sums[ROLE_INPUT] - cached) + sums[ROLE_EXTRA_WRITTEN],
    };
    return true;
}

void usage_reader_start(struct usage_reader *reader, const struct usage_formats *formats,
                        const struct response *response)
{
    const struct field *type = fields_find(response->fields, SLICE("content-type"));
    reader->formats = formats;
    if (response->status == 101)
        reader->framing = USAGE_IN_WEBSOCKET;
    else if (type && slice_has_nocase(type->value, SLICE("application/vnd.amazon.eventstream")))
        reader->framing = USAGE_IN_AWS_EVENTS;
    for (const struct usage_field *field = formats->headers.first_child; field; field = field->next) {
        const struct field *header = fields_find(response->fields, field->name);
        uint64_t count;
        if (header && slice_to_number(header->value, UINT64_MAX, &count))
            usage_report_note(&reader->report, field, count);
    }
}

static enum parsed begin_websocket_frame(struct usage_reader *reader, struct slice header)
{
    struct websocket_frame frame;
    enum parsed parsed = websocket_take_header(&header, &frame);
    if (parsed != PARSED_DONE)
        return parsed;
    bool is_control = frame.opcode >= WEBSOCKET_FIRST_CONTROL;
    *(is_control ? &reader->before : &reader->payload) = frame.length;
    reader->ends_message = frame.final && !is_control;
    return PARSED_DONE;
}

static enum parsed begin_aws_event(struct usage_reader *reader, struct slice header)
{
    uint64_t total, headers;
    if (header.len < AWS_PRELUDE_LEN || !slice_take_number(&header, 4, &total) ||
        !slice_take_number(&header, 4, &headers))
        return PARSED_NEEDS_MORE;
    if (total < AWS_PRELUDE_LEN + headers + AWS_CHECKSUM_LEN)
        return PARSED_MALFORMED;
    reader->before = headers;
    reader->after = AWS_CHECKSUM_LEN;
    reader->payload = total - AWS_PRELUDE_LEN - headers - AWS_CHECKSUM_LEN;
    return PARSED_DONE;
}

static void take_header_byte(struct usage_reader *reader, struct slice *bytes)
{
    buffer_add(&reader->header, slice_head(*bytes, 1));
    *bytes = slice_from(*bytes, 1);
    struct slice header = buffer_slice(&reader->header);
    enum parsed parsed = reader->framing == USAGE_IN_WEBSOCKET ? begin_websocket_frame(reader, header)
                                                               : begin_aws_event(reader, header);
    reader->is_lost = parsed == PARSED_MALFORMED || reader->header.failed;
    if (parsed == PARSED_DONE)
        buffer_truncate(&reader->header, 0);
}

static struct slice take_up_to(struct slice *bytes, uint64_t *left)
{
    struct slice taken = slice_head(*bytes, *left);
    *bytes = slice_from(*bytes, taken.len);
    *left -= taken.len;
    return taken;
}

bool usage_reader_pass(struct usage_reader *reader, struct slice *bytes)
{
    while (reader->framing != USAGE_IN_TEXT && bytes->len > 0 && !reader->is_lost) {
        if (reader->before + reader->payload + reader->after == 0)
            take_header_byte(reader, bytes);
        take_up_to(bytes, &reader->before);
        usage_json_pass(&reader->json, reader->formats, take_up_to(bytes, &reader->payload), &reader->report);
        take_up_to(bytes, &reader->after);
        if (reader->ends_message && reader->payload == 0) {
            reader->ends_message = false;
            reader->json = (struct usage_json){ .text = reader->json.text }; /* it may have been no JSON */
            return true;
        }
    }
    if (reader->framing == USAGE_IN_TEXT)
        usage_json_pass(&reader->json, reader->formats, *bytes, &reader->report);
    *bytes = slice_from(*bytes, bytes->len);
    return false;
}

size_t usage_reader_memory(const struct usage_reader *reader)
{
    return reader->json.text.size + reader->header.size;
}

void usage_reader_free(struct usage_reader *reader)
{
    buffer_free(&reader->json.text);
    buffer_free(&reader->header);
}
