#include "filter.h"

#include "keygate/base/recycle.h"

#include "gateway/exchange/exchange_internal.h"

#include <stdlib.h>

static const struct filter_kind *const kinds[FILTER_COUNT] = {
#define X(id) [FILTER_##id] = &filter_kind_##id,
    FILTERS(X)
#undef X
};

_Static_assert(FILTER_COUNT <= 32, "each has a bit in `started`");

/* The place of the first filter that the exchange has, from place `id` on; or FILTER_COUNT. */
static size_t first_from(const struct exchange *exchange, size_t id)
{
    uint32_t rest = exchange->filters.started >> id;
    return rest ? id + (size_t)__builtin_ctz(rest) : FILTER_COUNT;
}

/* The place of the last filter that the exchange has before place `id`; or FILTER_COUNT. */
static size_t last_before(const struct exchange *exchange, size_t id)
{
    uint32_t rest = exchange->filters.started & ((1U << id) - 1);
    return rest ? 31 - (size_t)__builtin_clz(rest) : FILTER_COUNT;
}

void *filter_find(const struct exchange *exchange, enum filter_id id)
{
    return exchange->filters.each[id];
}

void *filter_add(struct exchange *exchange, enum filter_id id)
{
    INVARIANT(!exchange->filters.each[id]);
    struct filter *filter = recycle_malloc(kinds[id]->size);
    if (!filter)
        return NULL;
    memset(filter, 0, kinds[id]->size);
    *filter = (struct filter){ .exchange = exchange, .id = id };
    exchange->filters.started |= 1U << id;
    exchange->filters.each[id] = filter;
    return filter;
}

void filter_remove(struct exchange *exchange, enum filter_id id)
{
    struct filter *filter = exchange->filters.each[id];
    if (!filter)
        return;
    if (kinds[id]->free)
        kinds[id]->free(filter);
    recycle_free(filter, kinds[id]->size);
    exchange->filters.started &= ~(1U << id);
    exchange->filters.each[id] = NULL;
}

/* False if there is no memory. */
static bool start_if_needed(struct exchange *exchange, size_t id)
{
    if (exchange->filters.each[id] || exchange->filters.are_bypassed)
        return true;
    if (!kinds[id]->applies || !kinds[id]->applies(exchange))
        return true;
    return filter_add(exchange, (enum filter_id)id) != NULL;
}

/* The filter in that place, or NULL if traffic passes it by. */
static struct filter *active(const struct exchange *exchange, size_t id)
{
    struct filter *filter = exchange->filters.each[id];
    if (!filter || filter->is_idle)
        return NULL;
    return !exchange->filters.are_bypassed || kinds[id]->is_observer ? filter : NULL;
}

enum step filters_check_request(struct exchange *exchange)
{
    for (size_t id = 0; id < FILTER_COUNT; id++) {
        if (!kinds[id]->check_request)
            continue;
        if (!start_if_needed(exchange, id))
            return exchange_refuse(exchange, OUT_OF_MEMORY);
        struct filter *filter = active(exchange, id);
        enum step next = filter ? kinds[id]->check_request(filter) : STEP_WAIT;
        if (next != STEP_WAIT || filters_are_paused(exchange, FOR_REQUEST))
            return next;
    }
    return STEP_WAIT;
}

void filter_offer_no_coding(struct fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        if (slice_equal_nocase(fields.items[i].name, SLICE("accept-encoding")))
            fields.items[i].value = SLICE("identity");
    }
}

struct refusal filters_edit_request(struct exchange *exchange, struct fields *fields)
{
    struct refusal refusal = NO_REFUSAL;
    for (size_t id = 0; id < FILTER_COUNT && !refusal.code; id++) {
        if (!start_if_needed(exchange, id))
            return OUT_OF_MEMORY;
        struct filter *filter = active(exchange, id);
        if (filter && kinds[id]->needs_plain_response)
            filter_offer_no_coding(*fields);
        if (filter && kinds[id]->edit_request)
            refusal = kinds[id]->edit_request(filter, fields);
    }
    return refusal;
}

/* The request goes to the first filter that takes it, from place `id` on. */

static enum step request_body_from(struct exchange *exchange, size_t id, struct slice bytes)
{
    for (; (id = first_from(exchange, id)) < FILTER_COUNT; id++) {
        struct filter *filter = active(exchange, id);
        if (filter && kinds[id]->request_body)
            return kinds[id]->request_body(filter, bytes);
    }
    return exchange->filters.are_bypassed ? STEP_WAIT : sending_write_body(exchange, bytes);
}

static enum step request_end_from(struct exchange *exchange, size_t id, struct fields trailers)
{
    for (; (id = first_from(exchange, id)) < FILTER_COUNT; id++) {
        struct filter *filter = active(exchange, id);
        if (filter && kinds[id]->request_end)
            return kinds[id]->request_end(filter, trailers);
    }
    if (!exchange->filters.are_bypassed)
        sending_write_end(exchange, trailers);
    return STEP_WAIT;
}

bool filters_read_messages(const struct exchange *exchange)
{
    for (size_t id = 0; id < FILTER_COUNT; id++) {
        if (kinds[id]->request_message && kinds[id]->applies(exchange))
            return true;
    }
    return false;
}

enum step filters_request_message(struct exchange *exchange, struct buffer *message)
{
    enum step next = STEP_WAIT;
    for (size_t *id = &exchange->filters.has_message; *id < FILTER_COUNT; ++*id) {
        struct filter *filter = active(exchange, *id);
        if (filter && kinds[*id]->request_message)
            next = kinds[*id]->request_message(filter, message);
        if (next != STEP_WAIT || filters_are_paused(exchange, FOR_REQUEST))
            return next;
    }
    exchange->filters.has_message = 0;
    return next;
}

/* The response goes to the nearest filter that takes it, before place `id`. */

static enum step response_head_before(struct exchange *exchange, size_t id, struct response *response)
{
    while (id-- > 0) {
        if (!kinds[id]->response_head || (response_is_interim(response) && !kinds[id]->sees_interim_heads))
            continue;
        if (!start_if_needed(exchange, id))
            return exchange_refuse(exchange, OUT_OF_MEMORY);
        struct filter *filter = active(exchange, id);
        if (filter)
            return kinds[id]->response_head(filter, response);
    }
    response_write_head(exchange, response);
    return STEP_WAIT;
}

static enum step response_body_before(struct exchange *exchange, size_t id, struct slice bytes)
{
    while ((id = last_before(exchange, id)) < FILTER_COUNT) {
        struct filter *filter = active(exchange, id);
        if (filter && kinds[id]->response_body)
            return kinds[id]->response_body(filter, bytes);
    }
    response_write_body(exchange, bytes);
    return STEP_WAIT;
}

static enum step response_end_before(struct exchange *exchange, size_t id, struct fields trailers)
{
    while ((id = last_before(exchange, id)) < FILTER_COUNT) {
        struct filter *filter = active(exchange, id);
        if (filter && kinds[id]->response_end)
            return kinds[id]->response_end(filter, trailers);
    }
    response_write_end(exchange, trailers);
    return STEP_DELIVER;
}

enum step filters_request_body(struct exchange *exchange, struct slice bytes)
{
    return request_body_from(exchange, 0, bytes);
}

enum step filter_pass_request_body(struct filter *filter, struct slice bytes)
{
    return request_body_from(filter->exchange, filter->id + 1, bytes);
}

enum step filters_request_end(struct exchange *exchange, struct fields trailers)
{
    return request_end_from(exchange, 0, trailers);
}

enum step filter_pass_request_end(struct filter *filter, struct fields trailers)
{
    return request_end_from(filter->exchange, filter->id + 1, trailers);
}

enum step filters_response_head(struct exchange *exchange, struct response *response)
{
    return response_head_before(exchange, FILTER_COUNT, response);
}

enum step filter_pass_response_head(struct filter *filter, struct response *response)
{
    return response_head_before(filter->exchange, filter->id, response);
}

enum step filters_response_body(struct exchange *exchange, struct slice bytes)
{
    return response_body_before(exchange, FILTER_COUNT, bytes);
}

enum step filter_pass_response_body(struct filter *filter, struct slice bytes)
{
    return response_body_before(filter->exchange, filter->id, bytes);
}

enum step filters_response_end(struct exchange *exchange, struct fields trailers)
{
    return response_end_before(exchange, FILTER_COUNT, trailers);
}

enum step filter_pass_response_end(struct filter *filter, struct fields trailers)
{
    return response_end_before(filter->exchange, filter->id, trailers);
}

enum step filter_withhold(struct filter *filter, struct refusal refusal)
{
    return exchange_stop(filter->exchange, refusal, END_UPSTREAM_FAILED);
}

static void end_pause(struct task *task)
{
    const struct filter_pause *pause = CONTAINER_OF(task, struct filter_pause, task);
    struct filter *filter = pause->filter;
    struct exchange *exchange = filter->exchange;
    if (exchange->progress.step == STEP_SCAN) {
        exchange_go(exchange, STEP_DECIDE);
        return;
    }
    progress_note(exchange);
    exchange_go(exchange, kinds[filter->id]->resume(filter));
    if (exchange->progress.step != STEP_RELAY)
        return;
    if (pause->direction == FOR_REQUEST)
        exchange_upstream_drained(exchange);
    else
        exchange_downstream_drained(exchange);
}

void filter_pause(struct filter *filter, enum direction direction)
{
    struct exchange *exchange = filter->exchange;
    struct filter_pause *pause = &exchange->filters.pauses[direction];
    INVARIANT(!filters_are_paused(exchange, direction) || pause->filter == filter);
    pause->task.run = end_pause;
    pause->filter = filter;
    pause->direction = direction;
    share_postpone(exchange->gateway->loop, exchange_share(exchange), &pause->task);
}

void filter_keep_message(struct filter *filter, bool until_woken)
{
    struct exchange *exchange = filter->exchange;
    filter_pause(filter_find(exchange, FILTER_CLIENT_MESSAGES), FOR_REQUEST);
    if (until_woken)
        list_append(&exchange->gateway->storing, &exchange->filters.pauses[FOR_REQUEST].task.link);
}

bool filters_are_paused(const struct exchange *exchange, enum direction direction)
{
    return exchange->filters.pauses[direction].task.link.list != NULL;
}

void filters_cancel_pauses(struct exchange *exchange)
{
    task_cancel(&exchange->filters.pauses[FOR_REQUEST].task);
    task_cancel(&exchange->filters.pauses[FOR_RESPONSE].task);
}

void filters_bypass(struct exchange *exchange)
{
    exchange->filters.are_bypassed = true;
}

enum step filters_tick(struct exchange *exchange, millis now)
{
    enum step next = STEP_WAIT;
    for (size_t id = 0; id < FILTER_COUNT && next == STEP_WAIT; id++) {
        struct filter *filter = active(exchange, id);
        if (filter && kinds[id]->tick)
            next = kinds[id]->tick(filter, now);
    }
    return next;
}

struct refusal filters_follow_keys(struct exchange *exchange)
{
    struct refusal refusal = NO_REFUSAL;
    for (size_t id = 0; id < FILTER_COUNT && !refusal.code; id++) {
        struct filter *filter = active(exchange, id);
        if (filter && kinds[id]->follow_keys)
            refusal = kinds[id]->follow_keys(filter);
    }
    return refusal;
}

void filters_finish(struct exchange *exchange)
{
    for (size_t id = 0; (id = first_from(exchange, id)) < FILTER_COUNT; id++) {
        if (kinds[id]->finish)
            kinds[id]->finish(exchange->filters.each[id]);
    }
}

void filters_log(const struct exchange *exchange, struct buffer *line)
{
    for (size_t id = 0; (id = first_from(exchange, id)) < FILTER_COUNT; id++) {
        if (kinds[id]->log)
            kinds[id]->log(exchange->filters.each[id], line);
    }
}

void filters_close(struct exchange *exchange)
{
    for (size_t id = 0; (id = first_from(exchange, id)) < FILTER_COUNT; id++) {
        if (kinds[id]->close)
            kinds[id]->close(exchange->filters.each[id]);
    }
}

size_t filters_memory(const struct exchange *exchange)
{
    size_t bytes = 0;
    for (size_t id = 0; (id = first_from(exchange, id)) < FILTER_COUNT; id++) {
        const struct filter *filter = exchange->filters.each[id];
        bytes += kinds[id]->size + (kinds[id]->memory ? kinds[id]->memory(filter) : 0);
    }
    return bytes;
}

void filters_free(struct exchange *exchange)
{
    for (size_t id = 0; (id = first_from(exchange, id)) < FILTER_COUNT; id++)
        filter_remove(exchange, (enum filter_id)id);
}
