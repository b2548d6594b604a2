/*
 * Work on a held body that runs off the worker's thread. While it runs, the job has the body and its
 * inspection, and the exchange has neither. The exchange can still be ended, but is freed only after the job.
 */
#pragma once

#include "exchange_internal.h"

struct body_job;

struct body_job_kind {
    size_t size; /* of the struct that starts with the body_job */
    /* On the job's thread, so it may use only the job and its policy. */
    void (*work)(struct body_job *job);
    /* On the worker's, with the body back in the exchange. It is skipped if the exchange has stopped. */
    enum step (*sequel)(struct exchange *exchange, struct body_job *job);
    void (*free)(struct body_job *job); /* whatever else the job has; may be NULL */
};

struct body_job {
    struct job job;
    const struct body_job_kind *kind;
    struct exchange *exchange;
    bool is_abandoned;

    struct policy *policy; /* as it was when the job was made */
    const struct request *request;
    struct buffer body;
    struct inspection inspection;
    struct arena arena; /* for copies of what the worker may change meanwhile */
    bool is_incomplete; /* some other allocation for it failed */
};

/* Zeroed but for its body_job. NULL if there is no memory. */
MUST_USE void *body_job_new(struct exchange *exchange, const struct body_job_kind *kind);
/* Gives STEP_WAIT. If memory ran out while the job was made, it frees the job and stops the exchange. */
MUST_USE enum step body_job_start(struct body_job *job);
/* Withdraws the exchange's job, if it has one. One that has started goes on, and its result is dropped. */
void body_job_abandon(struct exchange *exchange);
/* It takes NULL. */
size_t body_job_memory(const struct body_job *job);
