/* An exchange's lines in the audit log. They are made from the request as it was before the swap. */
#pragma once

#include "steps.h"

#include "keygate/policy/secrets.h"

struct log_state {
    struct journal_waiter waiter; /* for the `request` line */
    bool omits_refusal;           /* it only prompts a client to log in, and gets no line */
    bool has_request_line;        /* that line has been made, though it may not be written yet */
    bool owes_response_line;      /* and it let the request through */
    uint64_t key_versions;        /* the sum of those on the `request` line */
};

void log_start(struct exchange *exchange, bool omits_refusal);
MUST_USE enum step step_log(struct exchange *exchange);
/* Whether the `request` line has been made, and the exchange has yet to hear that it is written. */
bool log_is_being_written(const struct exchange *exchange);
/* After an approval, the request gets a second `request` line. */
void log_start_over(struct exchange *exchange);
/* Makes whichever lines the exchange still owes. */
void log_close(struct exchange *exchange);

/* Raises an alarm about a stored key that was found in its traffic. */
void log_key_found(const struct exchange *exchange, enum alarm alarm, const char *credential);
/* Raises the alarm for a secret that is known only by its shape. */
void log_secret_found(const struct exchange *exchange, const struct found_secret *secret);
void log_quarantine(const struct exchange *exchange);

/* Writes METHOD URL with no query, and no placeholder or token. */
void describe_request(const struct exchange *exchange, struct buffer *out);
