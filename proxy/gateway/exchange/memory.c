#include "memory.h"

#include "body_job.h"
#include "gateway/filter/recording.h"

#include <malloc.h>

enum { DIAL_BYTES = 128 * 1024 };

void memory_start(struct exchange *exchange)
{
    struct sandbox *sandbox = exchange->sandbox;
    exchange->holding.account = sandbox ? &sandbox->account : &exchange->gateway->strangers_account;
}

void memory_count_sockets(struct exchange *exchange)
{
    holding_set_sockets(&exchange->holding,
                        exchange->connection.dial ? exchange->destination.route.count : 0);
}

bool memory_weigh(struct exchange *exchange)
{
    size_t bytes = sizeof *exchange + malloc_usable_size(exchange->request) + exchange->page.size;
    bytes += exchange->body.held.size + exchange->allowance.kept + body_job_memory(exchange->job);
    bytes += filters_memory(exchange);
    if (exchange->connection.dial)
        bytes += DIAL_BYTES;
    memory_count_sockets(exchange);
    return holding_set(&exchange->holding, bytes);
}

enum step memory_check(struct exchange *exchange)
{
    /* Cutting a response that is complete would free nothing sooner. */
    if (memory_weigh(exchange) || exchange->progress.step == STEP_DELIVER)
        return STEP_WAIT;
    recording_discard(exchange);
    return exchange->outcome.refusal.code ? STEP_WAIT : exchange_refuse(exchange, TOO_MUCH_MEMORY);
}

void memory_release(struct exchange *exchange)
{
    holding_release(&exchange->holding);
}
