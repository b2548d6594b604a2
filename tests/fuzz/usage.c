/* One byte that says how to split the rest, and one for what that is: a response in some framing, or a call.
 */
#include "fuzz.h"

#include "keygate/inspect/model_call.h"
#include "keygate/inspect/usage_report.h"
#include "keygate/policy/usage_formats.h"

#include <inttypes.h>

enum form { PLAIN_RESPONSE, AWS_EVENTS, WEBSOCKET_FRAMES, CALL, FORMS };

static const struct usage_formats *formats(void)
{
    static struct usage_formats loaded;
    static struct arena arena;
    struct error error;
    if (loaded.slot_count == 0)
        SUCCEEDS(usage_formats_load(&loaded, &arena, &error), error);
    return &loaded;
}

static void describe_report(const struct usage_report *report, struct buffer *out)
{
    struct token_usage tokens = { 0 };
    bool has_counts = usage_report_tokens(report, formats(), &tokens);
    HOLDS(tokens.cached + tokens.written <= tokens.input);
    buffer_printf(out, "%d %d '%s' %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", has_counts,
                  report->is_final, report->model, report->text_bytes, tokens.input, tokens.output,
                  tokens.cached, tokens.written);
}

static struct slice read_response(enum form form, struct slice body, struct cutter cutter)
{
    struct field type = { .name = SLICE("content-type"),
                          .value = SLICE("application/vnd.amazon.eventstream") };
    struct response response = { .status = form == WEBSOCKET_FRAMES ? 101 : 200,
                                 .fields = { .items = &type, .count = form == AWS_EVENTS } };
    struct usage_reader reader = { 0 };
    struct buffer *out = scratch();
    usage_reader_start(&reader, formats(), &response);
    while (body.len > 0) {
        for (struct slice piece = cut(&cutter, &body); piece.len > 0;) {
            if (usage_reader_pass(&reader, &piece))
                describe_report(&reader.report, out);
        }
    }
    describe_report(&reader.report, out);
    usage_reader_free(&reader);
    return buffer_slice(out);
}

static struct slice describe_call(const struct model_call *call)
{
    struct buffer *out = scratch();
    if (call->uncountable)
        return SLICE("uncountable");
    HOLDS(call->copies >= 1);
    buffer_printf(out, "'%s' %" PRIu64 " %" PRIu64 " %" PRIu64 " %d%d%d%d", call->model, call->bytes,
                  call->max_output, call->copies, call->has_output, call->has_hidden_input, call->is_streamed,
                  call->is_surcharged);
    return buffer_slice(out);
}

/* As the gateway does, it asks again whenever more of the body has come. */
static struct slice read_call(struct specimen specimen, struct cutter cutter)
{
    struct inspection body = inspection_start(specimen.request, INSPECTION_LIMIT);
    struct slice rest = specimen.body;
    do {
        cut(&cutter, &rest);
        inspection_receive(&body, slice_head(specimen.body, specimen.body.len - rest.len), rest.len == 0);
    } while (!model_call_read(formats(), &body) && rest.len > 0);
    HOLDS(body.model_call.is_read);
    struct slice description = describe_call(&body.model_call);
    inspection_free(&body);
    return description;
}

void fuzz_usage(struct slice input)
{
    struct cutter cutter = take_cutter(&input), whole = { 0 };
    enum form form = take_byte(&input) % FORMS;
    struct specimen specimen;
    if (form != CALL) {
        SAME(read_response(form, input, cutter), read_response(form, input, whole));
    } else if (specimen_read(input, &specimen)) {
        struct model_call message;
        SAME(read_call(specimen, cutter), read_call(specimen, whole));
        model_call_read_message(formats(), specimen.request, specimen.body, &message);
        describe_call(&message);
    }
}
