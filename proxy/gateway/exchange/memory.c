/* The memory that an exchange holds, beside that of its connections. */
#include "exchange_internal.h"

#include <malloc.h>

enum { DIAL_BYTES = 128 * 1024 };

bool exchange_weigh(struct exchange *exchange)
{
    const struct recording *recording = exchange->recording;
    size_t bytes = sizeof *exchange + malloc_usable_size(exchange->request) + exchange->held.size +
                   exchange->kept_charged + scrubber_memory(exchange->scrubber) +
                   capture_memory(exchange->capture) + request_scan_memory(exchange->scan) +
                   body_job_memory(exchange->job);
    bytes += field_mask_memory(exchange->field_mask) + id_learner_memory(exchange->id_learner);
    if (exchange->dial)
        bytes += DIAL_BYTES;
    if (exchange->tool_filter)
        bytes += exchange->tool_filter->pending.size;
    if (recording)
        bytes += recording->request.bytes.size + recording->response.bytes.size;
    holding_set_sockets(&exchange->holding, exchange->dial ? exchange->route.count : 0);
    return holding_set(&exchange->holding, bytes);
}

bool exchange_fits(struct exchange *exchange)
{
    if (exchange->step == STEP_CLOSED)
        return false;
    if (!exchange_weigh(exchange)) {
        recording_discard(exchange);
        if (!exchange->refusal.code)
            exchange_stop(exchange, TOO_MUCH_MEMORY, END_CUT);
    }
    return !exchange->refusal.code;
}
