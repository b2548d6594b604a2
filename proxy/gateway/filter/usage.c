/* Reads what a model call used from its response, for the log and the budgets. It changes nothing. */
#include "gateway/exchange/exchange_internal.h"
#include "gateway/exchange/timeouts.h"
#include "gateway/redact.h"

#include "keygate/audit/line.h"
#include "keygate/http/coding.h"
#include "keygate/inspect/usage_report.h"
#include "keygate/os/clock.h"
#include "keygate/policy/estimate.h"

#include <stdio.h>

/* A response that grows by more than this when it is decompressed is not read on, and so is estimated. */
enum { DECODED_STEP_BYTES = 16 * 1024, GROWTH_MAX = 64, GROWTH_FREE_BYTES = 256 * 1024 };

struct usage_filter {
    struct filter filter;
    struct usage_reader reader;
    struct decoder *decoder;
    uint64_t may_decode; /* bytes */
    int status;          /* the origin's, or 0 */
    bool is_unreadable, has_ended;
    bool is_asked;          /* the client has started a call that is not yet counted */
    bool is_standing;       /* the WebSocket can be answered unasked, though its URL names no model */
    bool has_input;         /* the client has sent a message since the last answer */
    millis waiting_since;   /* for room in a budget, on the steady clock; or 0 */
    struct refusal refusal; /* why a WebSocket may not go on */

    /* Of all the calls so far. Only a WebSocket has several. */
    struct usage_sum total;
    char model[MODEL_SIZE]; /* of the latest */
};

static struct usage_filter *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct usage_filter, filter);
}

static const struct usage_formats *formats_of(const struct exchange *exchange)
{
    return &exchange->gateway->state->usage_formats;
}

static bool applies(const struct exchange *exchange)
{
    return exchange->verdict.is_model_call || exchange->budgeting.open;
}

static struct refusal edit_request(struct filter *filter, struct fields *fields)
{
    (void)fields;
    of(filter)->is_asked = !filter->exchange->request->wants_websocket;
    return NO_REFUSAL;
}

static void add_to_totals(const struct usage_filter *usage, const struct usage_sum *sum)
{
    const struct exchange *exchange = usage->filter.exchange;
    const struct sandbox *sandbox = exchange->sandbox;
    const struct swap *swap = &exchange->plan.swap;
    struct redactor redactor = redactor_for(exchange->caller, sandbox);
    char model[MODEL_SIZE];
    snprintf(model, sizeof model, "%.*s", SLICE_ARG(redact(&redactor, slice_of(usage->model))));
    buffer_free(&redactor.text);
    const char *const names[USAGE_GROUPINGS] = { [BY_SANDBOX] = sandbox->record.name,
                                                 [BY_OWNER] = sandbox->record.owner,
                                                 [BY_CREDENTIAL] =
                                                     swap->count > 0 ? swap->credentials[0] : "",
                                                 [BY_MODEL] = model };
    millis now = clock_steady();
    usage_totals_add(exchange->gateway->state->usage_totals, names, sum, now);
    if (sandbox->tally)
        usage_totals_add(sandbox->tally->usage, names, sum, now);
}

/* The price is that of the model that answered, or else of the one that was asked for. */
static void count_call(struct usage_filter *usage, const struct token_usage *tokens, bool is_exact)
{
    struct exchange *exchange = usage->filter.exchange;
    const struct policy *policy = exchange->gateway->state->policy;
    const struct open_call *open = exchange->budgeting.open;
    struct model_call head;
    model_call_read_head(formats_of(exchange), exchange->request, &head);
    const char *asked = open ? open->call.model : head.model, *answered = usage->reader.report.model;
    const struct price *price = policy_price(policy, answered);
    if (!price)
        price =
            open && open->has_price ? &open->price : policy_price(policy, asked[0] ? asked : usage->model);
    uint64_t cost = price ? price_cost(price, tokens) : 0;

    if (answered[0] || asked[0])
        snprintf(usage->model, MODEL_SIZE, "%s", answered[0] ? answered : asked);
    struct usage_sum sum = {
        .calls = 1, .unpriced = !price, .estimated = !is_exact, .tokens = *tokens, .cost = cost
    };
    usage_sum_add(&usage->total, &sum);
    add_to_totals(usage, &sum);
    usage->reader.report = (struct usage_report){ 0 };
    (open ? budgeting_charge : budgeting_charge_unasked)(exchange, tokens->input + tokens->output, cost);
}

/* Counts the call that is under way, however far it has come. One that failed, or was never sent, cost
 * nothing. */
static void close_call(struct usage_filter *usage)
{
    struct exchange *exchange = usage->filter.exchange;
    const struct usage_report *report = &usage->reader.report;
    const struct open_call *open = exchange->budgeting.open;
    struct token_usage tokens;
    bool has_counts = usage_report_tokens(report, formats_of(exchange), &tokens);
    bool is_exact = has_counts && (report->is_final || (usage->has_ended && report->text_bytes == 0));
    bool may_have_cost = (usage->is_asked || usage->has_input || report->text_bytes > 0) &&
                         exchange->sending.has_reached_origin && usage->status < 300 &&
                         !exchange->connection.was_unprocessed;
    if (!is_exact && open && may_have_cost) {
        struct evidence evidence = { has_counts ? &tokens : NULL, report->text_bytes,
                                     clock_steady() - open->started, usage->has_ended };
        /* Only a body that was read shows how much the model wrote. */
        if (usage->is_unreadable)
            evidence.text_bytes = UINT32_MAX;
        tokens = estimate_used(&open->call, &open->price, &evidence);
        has_counts = true;
    }
    if (has_counts)
        count_call(usage, &tokens, is_exact);
    else
        budgeting_charge(exchange, 0, 0);
    usage->is_asked = exchange->budgeting.open != NULL;
    usage->has_input = false;
}

static enum step response_head(struct filter *filter, struct response *response)
{
    struct usage_filter *usage = of(filter);
    enum coding coding = coding_of_response(response);
    const struct field *type = fields_find(response->fields, SLICE("content-type"));
    usage->status = response->status;
    usage->may_decode = GROWTH_FREE_BYTES;
    usage->is_unreadable =
        coding == CODING_UNREADABLE || (type && slice_has_nocase(type->value, SLICE("protobuf")));
    usage_reader_start(&usage->reader, formats_of(filter->exchange), response);
    if (response->has_body && coding != CODING_IDENTITY && !usage->is_unreadable &&
        !(usage->decoder = decoder_new(coding)))
        return exchange_refuse(filter->exchange, OUT_OF_MEMORY);
    return filter_pass_response_head(filter, response);
}

/* A WebSocket that can be answered unasked always has a call open, and ends when a budget is spent. */
static struct refusal reopen_if_standing(struct usage_filter *usage)
{
    struct exchange *exchange = usage->filter.exchange;
    struct model_call head;
    model_call_read_head(formats_of(exchange), exchange->request, &head);
    if (exchange->budgeting.open || !(head.model[0] || usage->is_standing))
        return NO_REFUSAL;
    if (!head.model[0])
        memcpy(head.model, usage->model, MODEL_SIZE);
    return budgeting_open(exchange, &head, NULL);
}

/* True if a call on a WebSocket has ended. */
static bool read_text(struct usage_filter *usage, struct slice bytes)
{
    bool has_call_ended = false;
    while (bytes.len > 0) {
        if (!usage_reader_pass(&usage->reader, &bytes) || !usage->reader.report.is_final)
            continue;
        usage->is_standing |= !usage->filter.exchange->budgeting.open;
        close_call(usage);
        has_call_ended = true;
    }
    return has_call_ended;
}

static void read_compressed(struct usage_filter *usage, struct slice bytes)
{
    char decoded[DECODED_STEP_BYTES];
    size_t produced;
    usage->may_decode += GROWTH_MAX * bytes.len;
    do {
        size_t offered = bytes.len;
        bool is_sound = decoder_step(usage->decoder, &bytes, decoded, sizeof decoded, &produced);
        usage->is_unreadable = !is_sound || produced > usage->may_decode ||
                               (produced == 0 && offered > 0 && bytes.len == offered);
        if (usage->is_unreadable)
            return;
        usage->may_decode -= produced;
        read_text(usage, (struct slice){ decoded, produced });
    } while (bytes.len > 0 || produced == sizeof decoded);
}

static enum step response_body(struct filter *filter, struct slice bytes)
{
    struct usage_filter *usage = of(filter);
    if (usage->is_unreadable)
        return filter_pass_response_body(filter, bytes);
    if (usage->decoder)
        read_compressed(usage, bytes);
    else if (read_text(usage, bytes))
        usage->refusal = reopen_if_standing(usage);
    return filter_pass_response_body(filter, bytes);
}

/* The answer that spent the budget is delivered first. */
static enum step tick(struct filter *filter, millis now)
{
    if (of(filter)->waiting_since != 0)
        return timeout_of_budget(filter->exchange, now - of(filter)->waiting_since);
    return of(filter)->refusal.code ? exchange_refuse(filter->exchange, of(filter)->refusal) : STEP_WAIT;
}

static enum step request_message(struct filter *filter, struct buffer *message)
{
    struct usage_filter *usage = of(filter);
    struct exchange *exchange = filter->exchange;
    struct model_call call;
    bool must_wait = false;
    if (usage->refusal.code)
        return exchange_refuse(exchange, usage->refusal);
    millis waiting_since = usage->waiting_since;
    usage->waiting_since = 0;
    if (!budgeting_applies(exchange))
        return STEP_WAIT;
    model_call_read_message(formats_of(exchange), exchange->request, buffer_slice(message), &call);
    if (!call.starts_call && !call.uncountable) {
        usage->has_input |= call.bytes > 0;
        return STEP_WAIT;
    }
    /* A call that is under way keeps its reservation. One that only stood ready gives way to this. */
    if (!usage->is_asked && usage->reader.report.text_bytes == 0)
        budgeting_charge(exchange, 0, 0);
    struct refusal refusal = budgeting_open(exchange, &call, &must_wait);
    if (refusal.code)
        return exchange_refuse(exchange, refusal);
    usage->is_asked = !must_wait;
    usage->is_standing |= call.starts_session;
    if (must_wait) {
        usage->waiting_since = waiting_since != 0 ? waiting_since : clock_steady();
        filter_keep_message(filter, true);
    }
    return STEP_WAIT;
}

/* The call is charged before the client has its end, so that the client's next call meets the new count. */
static enum step response_end(struct filter *filter, struct fields trailers)
{
    of(filter)->has_ended = !filter->exchange->request->wants_websocket;
    close_call(of(filter));
    return filter_pass_response_end(filter, trailers);
}

static void finish(struct filter *filter)
{
    do
        close_call(of(filter));
    while (filter->exchange->budgeting.open);
}

static void log_usage(const struct filter *filter, struct buffer *line)
{
    const struct usage_filter *usage = of(filter);
    if (usage->total.calls == 0)
        return;
    struct redactor redactor = redactor_for(filter->exchange->caller, filter->exchange->sandbox);
    audit_line_slice(line, "model", redact(&redactor, slice_of(usage->model)));
    buffer_free(&redactor.text);
    if (usage->total.calls > 1)
        audit_line_number(line, "calls", usage->total.calls);
    audit_line_number(line, "input_tokens", usage->total.tokens.input);
    audit_line_number(line, "output_tokens", usage->total.tokens.output);
    if (usage->total.tokens.cached > 0)
        audit_line_number(line, "cached_tokens", usage->total.tokens.cached);
    if (usage->total.tokens.written > 0)
        audit_line_number(line, "cache_write_tokens", usage->total.tokens.written);
    if (usage->total.unpriced == 0)
        audit_line_money(line, "cost", usage->total.cost);
    audit_line_flag(line, "estimated", usage->total.estimated > 0);
}

static size_t memory(const struct filter *filter)
{
    return usage_reader_memory(&of(filter)->reader) + decoder_memory(of(filter)->decoder);
}

static void free_filter(struct filter *filter)
{
    usage_reader_free(&of(filter)->reader);
    decoder_free(of(filter)->decoder);
}

DEFINE_FILTER(USAGE) = {
    .size = sizeof(struct usage_filter),
    .applies = applies,
    .needs_plain_response = true,
    .edit_request = edit_request,
    .request_message = request_message,
    .response_head = response_head,
    .response_body = response_body,
    .response_end = response_end,
    .tick = tick,
    .finish = finish,
    .log = log_usage,
    .memory = memory,
    .free = free_filter,
};
