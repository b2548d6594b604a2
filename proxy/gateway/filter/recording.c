#include "recording.h"

#include "gateway/exchange/exchange_internal.h"

#include "keygate/control/recordings.h"
#include "keygate/os/clock.h"

/* Any sandbox can be blocked as often as it likes, so by default little is kept. */
enum {
    BLOCKED_BODY_MAX = 256 * 1024,
    BLOCKED_MEMORY_MAX = 4 * 1024 * 1024,
    BODY_MAX = 8 * 1024 * 1024,
    MEMORY_MAX = 64 * 1024 * 1024,
};

#define BODY_PATIENCE (SECOND / 4)

static struct recording *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct recording, filter);
}

/* Once a piece is missing, no more is kept. Half of the memory is left for finished entries. */
static void add(struct recording *recording, struct track *track, struct slice bytes)
{
    struct sandbox *sandbox = recording->filter.exchange->sandbox;
    if (recording->is_websocket)
        return;
    struct slice kept =
        slice_head(bytes, track->size == track->bytes.len ? recording->body_max - track->bytes.len : 0);
    track->size += bytes.len;
    if (kept.len == 0 || !recordings_reserve(sandbox, kept.len, recording->memory_max / 2))
        return;
    recording->reserved += kept.len;
    buffer_add(&track->bytes, kept);
}

static bool should_record(const struct exchange *exchange, const struct profile *profile, bool is_blocked)
{
    if (!profile || profile->record == RECORD_NO || (profile->record == RECORD_BLOCKED && !is_blocked))
        return false;
    bool has_url = exchange->request->path.len > 0 && exchange->request->origin.port != 0;
    return has_url && !judge_standing(exchange, clock_wall()).code;
}

void recording_start(struct exchange *exchange, bool is_blocked)
{
    const struct profile *profile = judge_profile(exchange);
    if (filter_find(exchange, FILTER_RECORDING) || !should_record(exchange, profile, is_blocked))
        return;
    struct recording *recording = filter_add(exchange, FILTER_RECORDING);
    if (!recording) {
        recordings_count_dropped(&exchange->sandbox->recordings);
        return;
    }
    bool is_wanted = profile->record == RECORD_YES;
    recording->body_max = is_wanted ? BODY_MAX : BLOCKED_BODY_MAX;
    recording->memory_max = is_wanted ? MEMORY_MAX : BLOCKED_MEMORY_MAX;
    recording->started = clock_wall() - (clock_steady() - exchange->started);
    recording->started_steady = clock_steady();
    recording->request.bytes.cap = recording->response.bytes.cap = BODY_MAX;
    recording->request.coding = coding_of(exchange->request->fields, SLICE("content-encoding"));
    add(recording, &recording->request, buffer_slice(&exchange->body.held));
}

bool recording_awaits_body(const struct exchange *exchange)
{
    const struct recording *recording = filter_find(exchange, FILTER_RECORDING);
    if (!recording || recording->request.size >= recording->body_max)
        return false;
    /* A client that asks before it sends its body is told no. */
    if (recording->request.size == 0 && exchange->request->expects_continue)
        return false;
    return clock_steady() - recording->started_steady < BODY_PATIENCE;
}

void recording_discard(struct exchange *exchange)
{
    filter_remove(exchange, FILTER_RECORDING);
}

static enum step request_body(struct filter *filter, struct slice bytes)
{
    add(of(filter), &of(filter)->request, bytes);
    return filter_pass_request_body(filter, bytes);
}

static enum step response_head(struct filter *filter, struct response *response)
{
    struct recording *recording = of(filter);
    recording->is_websocket = response->status == 101;
    recording->response.coding = coding_of_response(response);
    recording->head = har_response_head(filter->exchange, response);
    return filter_pass_response_head(filter, response);
}

static enum step response_body(struct filter *filter, struct slice bytes)
{
    add(of(filter), &of(filter)->response, bytes);
    return filter_pass_response_body(filter, bytes);
}

/* Leaves the entry for the store. */
static void close_filter(struct filter *filter)
{
    struct exchange *exchange = filter->exchange;
    size_t memory_max = of(filter)->memory_max;
    struct buffer entry = { .cap = memory_max };
    entry.failed = exchange->sandbox->recordings.bytes >= memory_max; /* so that a flood costs little */
    if (!entry.failed && !HAD_MEMORY_FOR(har_write_entry(exchange, &entry)))
        entry.failed = true;
    recording_discard(exchange);
    recordings_add(exchange->gateway->state, exchange->sandbox, &entry, memory_max);
}

static size_t memory(const struct filter *filter)
{
    return of(filter)->request.bytes.size + of(filter)->response.bytes.size;
}

static void free_filter(struct filter *filter)
{
    struct recording *recording = of(filter);
    recordings_unreserve(filter->exchange->sandbox, recording->reserved);
    buffer_free(&recording->request.bytes);
    buffer_free(&recording->response.bytes);
    json_decref(recording->head);
}

DEFINE_FILTER(RECORDING) = {
    .size = sizeof(struct recording),
    .is_observer = true,
    .request_body = request_body,
    .response_head = response_head,
    .response_body = response_body,
    .close = close_filter,
    .memory = memory,
    .free = free_filter,
};
