/* The request's body as it comes from the client: whether more is wanted, and the part that keygate holds. */
#pragma once

#include "keygate/scrub/shapes.h"
#include "steps.h"

struct request_body {
    uint64_t bytes_received;
    bool is_received; /* all of it has come */
    bool is_stalled;  /* the client's side has been told to wait, and needs its `resume` */

    struct buffer held;           /* received, and not yet sent */
    struct inspection inspection; /* what the rules have read in it */
    size_t reconsider_at;         /* the request is decided again once more than this is held */
};

void body_start(struct exchange *exchange);
void body_free(struct exchange *exchange);

MUST_USE enum step step_hold_body(struct exchange *exchange);
MUST_USE enum step step_discard_body(struct exchange *exchange);

/* Lets the client's side go on, if it was told to wait and more is wanted now. */
void body_resume(struct exchange *exchange);
/* After a 101 or the opening of a tunnel, the client's bytes are a body that lasts as long as the connection.
 */
void body_reopen(struct exchange *exchange);
/* Has the request decided again as soon as any more comes. */
void body_reconsider_soon(struct exchange *exchange);

/*
 * Whether reading it could hold up the worker: it is held whole, and is large or compressed; or it is the
 * start of a compressed push.
 */
bool body_is_costly(const struct exchange *exchange);

/* Frees the inspection if allowance_keep() has failed. It is kept until then only for the log's sake. */
void body_free_excess(struct exchange *exchange);
void body_drop_held(struct exchange *exchange);

/* What the rules could see of the body before body_hide_if(), for body_show() to restore. */
struct shown_body {
    struct slice bytes;
    bool is_whole;
};

/* If `hides`, leaves the rules with only the conclusions that they have drawn already. */
struct shown_body body_hide_if(struct exchange *exchange, bool hides);
void body_show(struct exchange *exchange, struct shown_body shown);

/* The held bytes, for the swap or the signer to replace, and for sending. The rules see them no more. */
struct buffer *body_for_sending(struct exchange *exchange);
/* Replaces held bytes from offset `at` with as many others. */
void body_overwrite(struct exchange *exchange, size_t at, struct slice bytes);
/* Masks a secret that was found in the held body. */
void body_mask_secret(struct exchange *exchange, const struct shape_find *find);

/* Moves the held bytes and the inspection to a job, and leaves the exchange with none. */
void body_lend(struct exchange *exchange, struct buffer *held, struct inspection *inspection);
void body_take_back(struct exchange *exchange, const struct buffer *held,
                    const struct inspection *inspection);
