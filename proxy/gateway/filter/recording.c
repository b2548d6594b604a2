#include "gateway/exchange/exchange_internal.h"

#include "keygate/control/recordings.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

/* Any sandbox can be blocked as often as it likes, so by default little is kept. */
enum {
    BLOCKED_BODY_MAX = 256 * 1024,
    BLOCKED_MEMORY_MAX = 4 * 1024 * 1024,
    BODY_MAX = 8 * 1024 * 1024,
    MEMORY_MAX = 64 * 1024 * 1024,
};

#define BODY_PATIENCE (SECOND / 4)

void recording_start(struct exchange *exchange, bool is_blocked)
{
    const struct profile *profile = exchange_profile(exchange);
    const struct request *request = exchange->request;
    if (!profile || profile->record == RECORD_NO || (profile->record == RECORD_BLOCKED && !is_blocked) ||
        exchange->recording || request->path.len == 0 || request->origin.port == 0 ||
        exchange_standing(exchange, clock_wall()).code)
        return;
    if (!(exchange->recording = malloc(sizeof *exchange->recording))) {
        recordings_count_dropped(&exchange->sandbox->recordings);
        return;
    }
    bool is_wanted = profile->record == RECORD_YES;
    *exchange->recording = (struct recording){
        .body_max = is_wanted ? BODY_MAX : BLOCKED_BODY_MAX,
        .memory_max = is_wanted ? MEMORY_MAX : BLOCKED_MEMORY_MAX,
        .started = clock_wall() - (clock_steady() - exchange->started),
        .started_steady = clock_steady(),
        .request = { .bytes.cap = BODY_MAX, .coding = coding_of(request->fields, SLICE("content-encoding")) },
        .response.bytes.cap = BODY_MAX,
    };
    recording_request_body(exchange, buffer_slice(&exchange->held));
}

/* Once a piece is missing, no more is kept. Half of the memory is left for finished entries. */
static void add(struct exchange *exchange, struct track *track, struct slice bytes)
{
    struct recording *recording = exchange->recording;
    struct slice kept =
        slice_head(bytes, track->size == track->bytes.len ? recording->body_max - track->bytes.len : 0);
    track->size += bytes.len;
    if (kept.len == 0 || !recordings_reserve(exchange->sandbox, kept.len, recording->memory_max / 2))
        return;
    recording->reserved += kept.len;
    buffer_add(&track->bytes, kept);
}

/* A WebSocket's messages are not recorded. */
void recording_request_body(struct exchange *exchange, struct slice bytes)
{
    if (exchange->recording && exchange->status != 101)
        add(exchange, &exchange->recording->request, bytes);
}

void recording_response_body(struct exchange *exchange, struct slice bytes)
{
    if (exchange->recording && exchange->status != 101)
        add(exchange, &exchange->recording->response, bytes);
}

void recording_response_head(struct exchange *exchange, const struct response *response)
{
    if (!exchange->recording || exchange->status == 0)
        return;
    exchange->recording->response.coding = coding_of(response->fields, SLICE("content-encoding"));
    exchange->recording->head = har_response_head(exchange, response);
}

/* A client that asks before it sends its body is told no. */
bool recording_awaits_body(const struct exchange *exchange)
{
    const struct recording *recording = exchange->recording;
    return recording && recording->request.size < recording->body_max &&
           clock_steady() - recording->started_steady < BODY_PATIENCE &&
           (recording->request.size > 0 || !exchange->request->expects_continue);
}

void recording_discard(struct exchange *exchange)
{
    struct recording *recording = exchange->recording;
    if (!recording)
        return;
    recordings_unreserve(exchange->sandbox, recording->reserved);
    buffer_free(&recording->request.bytes);
    buffer_free(&recording->response.bytes);
    json_decref(recording->head);
    free(recording);
    exchange->recording = NULL;
}

void recording_finish(struct exchange *exchange)
{
    if (!exchange->recording)
        return;
    size_t memory_max = exchange->recording->memory_max;
    struct buffer entry = { .cap = memory_max };
    entry.failed = exchange->sandbox->recordings.bytes >= memory_max; /* so that a flood costs little */
    if (!entry.failed && !HAD_MEMORY_FOR(har_write_entry(exchange, &entry)))
        entry.failed = true;
    recording_discard(exchange);
    recordings_add(exchange->gateway->state, exchange->sandbox, &entry, memory_max);
}
