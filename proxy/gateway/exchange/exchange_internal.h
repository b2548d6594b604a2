/*
 * The inside of an exchange. Any file of the gateway may read it. Each member is written only by the file
 * that its comment names, which tools/check-owners enforces. For the order in which things happen, see
 * steps.c.
 */
#pragma once

#include "allowance.h"
#include "answer.h"
#include "approval.h"
#include "await.h"
#include "body.h"
#include "budgeting.h"
#include "charge.h"
#include "clearance.h"
#include "connection.h"
#include "decide.h"
#include "destination.h"
#include "explanation.h"
#include "gateway/filter/filter.h"
#include "judge.h"
#include "keys.h"
#include "log.h"
#include "memory.h"
#include "plan.h"
#include "response.h"
#include "sending.h"
#include "steps.h"
#include "stop.h"

#include "keygate/base/invariant.h"
#include "keygate/base/shortage.h"

#define POLICY_CHANGED REFUSE(OVERLOADED, "the policy changed while it waited")

struct exchange {
    struct link link;              /* exchange.c: in the worker's list */
    struct task release;           /* exchange.c: frees it */
    struct gateway *gateway;       /* exchange.c: its worker */
    struct sandbox *sandbox;       /* exchange.c: NULL only if the request has a refusal */
    const struct caller *caller;   /* exchange.c */
    struct downstream *downstream; /* exchange.c: the client's side */
    struct request *request;       /* exchange.c: as the client sent it, with placeholders and no key */
    struct request_id id;          /* exchange.c */
    millis started;                /* exchange.c: on the steady clock */

    struct progress progress; /* steps.c */
    struct awaited awaited;   /* await.c */
    struct holding holding;   /* memory.c: what it takes of its sandbox's memory and sockets */
    struct outcome outcome;   /* stop.c */

    struct request_body body;       /* body.c */
    struct allowance allowance;     /* allowance.c */
    struct body_job *job;           /* body_job.c: has the held body until it ends; or NULL */
    bool is_read_ahead;             /* read_ahead.c: the rules have read the body, so judging costs little */
    struct verdict verdict;         /* judge.c: points into the policy, and is made afresh on reload */
    unsigned marks_seen;            /* judge.c: the sandbox's marks when it was last judged */
    struct explanation explanation; /* explanation.c */
    struct plan plan;               /* plan.c */
    struct destination destination; /* destination.c */

    struct approval_state approval; /* approval.c */
    struct clearance clearance;     /* clearance.c */
    struct budgeting budgeting;     /* budgeting.c */
    struct charge charge;           /* charge.c */
    struct log_state log;           /* log.c */

    struct keys keys;               /* keys.c */
    struct connection connection;   /* connection.c */
    struct sending sending;         /* sending.c */
    struct filters filters;         /* filter.c */
    struct response_state response; /* response.c */

    bool is_mocked;             /* mock.c */
    struct buffer page;         /* internal.c: the body of an answer from keygate.internal */
    struct slice unsent_answer; /* answer.c: the rest of a mock's body, which lies in the policy */
};

static inline struct share *exchange_share(const struct exchange *exchange)
{
    return gateway_share(exchange->gateway, exchange->sandbox);
}

/* The credentials that may guard its origin. */
static inline struct credentials exchange_credentials(const struct exchange *exchange)
{
    return policy_credentials_near(exchange->gateway->state->policy, &exchange->request->origin);
}

/* Has a closed exchange freed at the end of the turn, unless a job still uses it. */
void exchange_release_if_done(struct exchange *exchange);

MUST_USE enum step step_abort(struct exchange *exchange);
MUST_USE enum step step_close(struct exchange *exchange);
