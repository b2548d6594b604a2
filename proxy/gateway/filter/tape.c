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

void tape_start(struct exchange *exchange, bool is_blocked)
{
    const struct profile *profile = exchange_profile(exchange);
    const struct request *request = exchange->request;
    if (!profile || profile->record == RECORD_NO || (profile->record == RECORD_BLOCKED && !is_blocked) ||
        exchange->tape || request->path.len == 0 || request->origin.port == 0 ||
        exchange_standing(exchange, clock_wall()).code)
        return;
    if (!(exchange->tape = malloc(sizeof *exchange->tape))) {
        exchange->sandbox->dropped_recordings++;
        return;
    }
    bool is_wanted = profile->record == RECORD_YES;
    *exchange->tape = (struct tape){
        .body_max = is_wanted ? BODY_MAX : BLOCKED_BODY_MAX,
        .memory_max = is_wanted ? MEMORY_MAX : BLOCKED_MEMORY_MAX,
        .started = clock_wall() - (clock_steady() - exchange->started),
        .started_steady = clock_steady(),
        .request = { .bytes.cap = BODY_MAX, .coding = coding_of(request->fields, SLICE("content-encoding")) },
        .response.bytes.cap = BODY_MAX,
    };
    tape_request_body(exchange, buffer_slice(&exchange->held));
}

/* Once a piece is missing, no more is kept. Half of the memory is left for finished entries. */
static void add(struct exchange *exchange, struct track *track, struct slice bytes)
{
    struct tape *tape = exchange->tape;
    struct slice kept =
        slice_head(bytes, track->size == track->bytes.len ? tape->body_max - track->bytes.len : 0);
    track->size += bytes.len;
    if (kept.len == 0 || !recordings_reserve(exchange->sandbox, kept.len, tape->memory_max / 2))
        return;
    tape->reserved += kept.len;
    buffer_add(&track->bytes, kept);
}

/* A WebSocket's messages are not recorded. */
void tape_request_body(struct exchange *exchange, struct slice bytes)
{
    if (exchange->tape && exchange->status != 101)
        add(exchange, &exchange->tape->request, bytes);
}

void tape_response_body(struct exchange *exchange, struct slice bytes)
{
    if (exchange->tape && exchange->status != 101)
        add(exchange, &exchange->tape->response, bytes);
}

void tape_response_head(struct exchange *exchange, const struct response *response)
{
    if (!exchange->tape || exchange->status == 0)
        return;
    exchange->tape->response.coding = coding_of(response->fields, SLICE("content-encoding"));
    exchange->tape->head = har_response_head(exchange, response);
}

/* A client that asks before it sends its body is told no. */
bool tape_awaits_body(const struct exchange *exchange)
{
    const struct tape *tape = exchange->tape;
    return tape && tape->request.size < tape->body_max &&
           clock_steady() - tape->started_steady < BODY_PATIENCE &&
           (tape->request.size > 0 || !exchange->request->expects_continue);
}

void tape_discard(struct exchange *exchange)
{
    struct tape *tape = exchange->tape;
    if (!tape)
        return;
    recordings_unreserve(exchange->sandbox, tape->reserved);
    buffer_free(&tape->request.bytes);
    buffer_free(&tape->response.bytes);
    json_decref(tape->head);
    free(tape);
    exchange->tape = NULL;
}

void tape_finish(struct exchange *exchange)
{
    if (!exchange->tape)
        return;
    size_t memory_max = exchange->tape->memory_max;
    struct buffer entry = { .cap = memory_max };
    entry.failed = exchange->sandbox->taped_bytes >= memory_max; /* so that a flood costs little */
    unsigned shortages = shortage_count();
    if (!entry.failed)
        har_write_entry(exchange, &entry);
    entry.failed |= shortage_count() != shortages;
    tape_discard(exchange);
    recordings_add(exchange->gateway->state, exchange->sandbox, &entry, memory_max);
}
