#include "keygate/policy/estimate.h"

enum {
    USUAL_MAX_INPUT = 200000,
    USUAL_MAX_OUTPUT = 128000,
    ADDED_INPUT = 1000,         /* what a provider puts around a prompt */
    BYTES_EACH_TOKEN = 2,       /* prose has about four, and no text has under one */
    THOUGHTS_EACH_SECOND = 100, /* tokens that a model may spend without showing them */
};

static uint64_t hidden_input(const struct model_call *call, const struct price *price)
{
    if (!call->has_hidden_input)
        return 0;
    return price->max_input > 0 ? price->max_input : USUAL_MAX_INPUT;
}

static uint64_t most_output(const struct model_call *call, const struct price *price)
{
    uint64_t each = price->max_output > 0 ? price->max_output : USUAL_MAX_OUTPUT;
    return call->has_output ? (call->max_output > 0 ? call->max_output : each) * call->copies : 0;
}

struct token_usage estimate_most(const struct model_call *call, const struct price *price)
{
    uint64_t input = call->bytes + ADDED_INPUT + hidden_input(call, price);
    bool is_writing_dearer = price->usual.written > price->usual.input;
    return (struct token_usage){ .input = input,
                                 .written = is_writing_dearer ? input : 0,
                                 .output = most_output(call, price) };
}

/* A provider stops when its stream is cut, but may finish any other call unseen. */
struct token_usage estimate_used(const struct model_call *call, const struct price *price,
                                 const struct evidence *evidence)
{
    struct token_usage used = { .input =
                                    size_max(call->bytes / BYTES_EACH_TOKEN, hidden_input(call, price)) };
    uint64_t output = most_output(call, price);
    if (evidence->early)
        used = *evidence->early;
    if (call->is_streamed || evidence->has_ended) {
        uint64_t thoughts = (uint64_t)(evidence->duration / SECOND + 1) * THOUGHTS_EACH_SECOND * call->copies;
        output = size_min(output, evidence->text_bytes / BYTES_EACH_TOKEN + thoughts);
    }
    used.output = size_max(used.output, output);
    return used;
}
