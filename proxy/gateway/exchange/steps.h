/*
 * The steps of an exchange. steps.c has the table that says what each is for, and which may follow it.
 *
 * Only exchange_go() changes the step. Every function that works on an exchange and returns an `enum step`
 * says what should happen next, and does not make it happen: it returns the next step, or STEP_WAIT, or the
 * result of exchange_stop().
 */
#pragma once

#include "exchange.h"

enum step {
    STEP_OPEN,
    STEP_DECIDE,
    STEP_READ_AHEAD,
    STEP_HOLD_BODY,
    STEP_AWAIT_ROOM,
    STEP_PLAN,
    STEP_SCAN,
    STEP_ACT,
    STEP_RESOLVE,
    STEP_REFER,
    STEP_MARK,
    STEP_RESERVE_BUDGET,
    STEP_SPEND_GRANT,
    STEP_CHARGE,
    STEP_MOCK,
    STEP_LOG,
    STEP_BRIEF,
    STEP_ASK,
    STEP_QUEUE,
    STEP_SERVE_INTERNAL,
    STEP_GATHER_KEYS,
    STEP_AWAIT_KEY,
    STEP_CONNECT,
    STEP_SEND,
    STEP_RELAY,
    STEP_STORE_TOKENS,
    STEP_STOP,
    STEP_REPLY,
    STEP_DISCARD_BODY,
    STEP_STREAM_ANSWER,
    STEP_DELIVER,
    STEP_ABORT,
    STEP_CLOSE,
    STEP_CLOSED,

    /* Not a step. The exchange stays in the one that it is in, until something else happens to it. */
    STEP_WAIT,
};

struct progress {
    enum step step;
    millis since;   /* when it began to wait in this step, or last moved some bytes; on the steady clock */
    bool is_moving; /* exchange_go() is running */
};

/*
 * Enters `next` and the steps that follow from it, until one waits. It then weighs the exchange, and stops
 * one that has outgrown its sandbox's memory. Every event ends with this call, and no step may make it.
 */
void exchange_go(struct exchange *exchange, enum step next);

/* Tells the step that the control thread has done what it waited for. `done` is NULL after await_store(). */
MUST_USE enum step step_resume(struct exchange *exchange, struct control_task *done);
/* Lets the step give up if it has waited too long. */
MUST_USE enum step step_check_timeout(struct exchange *exchange, millis now);
/* Whether the step still reads the request in order to decide it. */
bool step_is_reading(enum step step);

/* Starts the step's timeout afresh, because bytes have moved. */
void progress_note(struct exchange *exchange);
