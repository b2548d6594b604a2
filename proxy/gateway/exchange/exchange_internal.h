/* The inside of an exchange. The files at the end are in the order of its life. */
#pragma once

#include "exchange.h"
#include "gateway/filter/field_mask.h"
#include "gateway/filter/id_learner.h"
#include "gateway/filter/recording.h"

#include "keygate/base/shortage.h"
#include "keygate/inspect/mcp.h"
#include "keygate/keys/sigv4.h"
#include "keygate/policy/diagnosis.h"

#define NO_SUCH_HOST REFUSE(DNS_FAILED, "the host name does not resolve")
#define TOO_MUCH_HELD REFUSE(OVERLOADED, "this sandbox has too many bodies waiting to be inspected")
#define POLICY_CHANGED REFUSE(OVERLOADED, "the policy changed while it waited")

enum step {
    STEP_DECIDING,
    STEP_HOLDING,  /* the body, which a rule or a person reads, or in which a key may stand */
    STEP_BRIEFING, /* while a job writes what a person will read */
    STEP_ASKING,
    STEP_RESOLVING,
    STEP_STORING, /* a mark, a use of a rule or a grant, the request itself, or the response's tokens */
    STEP_RECORDING,
    STEP_FETCHING, /* a key that must be fetched or minted */
    STEP_DIALLING,
    STEP_FORWARDING,
    STEP_DISCARDING, /* the rest of a body that goes nowhere, before the answer */
    STEP_DELIVERING, /* the client has been given the whole response, or a refusal */
    STEP_CLOSED,
};

typedef void control_task_sequel(struct exchange *exchange, struct control_task *control_task);

struct exchange {
    struct link link;
    struct task release;
    struct gateway *gateway;
    struct sandbox *sandbox;
    const struct caller *caller;
    struct downstream *downstream;
    struct upstream *upstream;

    enum step step;
    struct request_id id;
    struct holding holding;
    struct request *request;
    struct verdict verdict; /* points into the policy, and is made afresh on reload */
    struct swap swap;
    uint64_t key_versions[SWAP_USES_MAX]; /* of the keys that were sent, plus one; 0 before */
    uint64_t logged_key_versions;         /* the sum of those on its `request` line */

    uint64_t key_serials[SWAP_USES_MAX]; /* and of their fetchers */
    struct fetcher_term key_terms[SWAP_USES_MAX];
    const struct stored_secret *secrets_used[SWAP_USES_MAX];
    unsigned keys_awaited, key_rounds;
    struct secret *signature;    /* for AWS */
    struct chunk_signer *signer; /* which the body passes through, into `held` */

    struct buffer held;  /* request body that has been received and not yet sent */
    size_t held_charged; /* to the sandbox */
    size_t reconsider_at;
    struct inspection inspection;
    struct body_job *job; /* which has `held` and the inspection until it ends; or NULL */
    bool is_read_ahead;   /* the rules have read the body, so judging it costs little */
    size_t kept_charged;  /* to the sandbox, for the most that the inspection or the signer has kept */

    struct receipt receipt;
    struct task storing;
    struct control_task *control_task;
    control_task_sequel *after_control_task;

    enum approval approval, approval_sought; /* the second until it is given */
    char approver[ACTOR_SIZE];
    const struct grant *grant;
    struct buffer rejection;    /* a person's reason */
    struct diagnosis diagnosis; /* points into the policy, so it is for the request's log line alone */
    struct buffer finding;      /* the diagnosis of a refusal by the rules, as the sandbox is told it */
    bool is_background;         /* it was refused, and its agent is known to work without it */
    struct request_id item;     /* once it is queued */
    unsigned marks_seen;        /* when it was last judged */
    unsigned marks_posted;
    bool predates_trifecta;
    bool is_cleared; /* to be sent, so it is too late to ask, queue or mock it */
    bool is_mocked;
    struct slice mock_rest; /* of the answer's body, which lies in the policy */
    struct recording *recording;

    struct lookup lookup;
    struct route route;
    struct dial *dial;
    struct shared_dial *shared_dial; /* while others may wait for that dial */
    struct task reconnect;           /* waits for another's dial, or for a slot */
    unsigned dial_limit;             /* what an earlier dial to its origin has shown; 0 before */
    bool holds_slot;
    struct endpoint endpoint; /* port 0 until one is dialled */
    struct journal_waiter waiter;

    char charged_to[NAME_SIZE]; /* a rule */
    bool quiet, is_planned;
    bool is_head_scanned;
    bool recorded;  /* its request line has been drafted */
    bool permitted; /* and that line lets it through, so a response line is owed */
    bool sent, unprocessed;
    bool has_reached_origin; /* on any try */
    bool plan_is_stale;      /* it was sent before a reload, so it may not be sent again */
    unsigned retries;
    bool awaits_hello;
    bool is_rejected; /* the origin has answered with an error */
    bool request_received, request_sent, response_ended;
    bool request_stalled, response_stalled; /* a side is waiting for `resume` */
    unsigned interim_responses;

    struct request_scan *scan; /* NULL until some of the body has been scanned */

    struct needles *needles; /* NULL if the response is not scrubbed */
    struct scrubber *scrubber;
    struct task scrub_more;
    uint64_t scrubbed;
    struct tool_filter *tool_filter;
    struct field_mask *field_mask;
    struct id_learner *id_learner;
    struct held_response *capture; /* from when it is sent, if its response may have tokens to take out */
    uint64_t tokens_captured;

    int status; /* of the final head that the client was given; 0 before */
    enum end end;
    struct refusal refusal;
    uint64_t bytes_received, bytes_up, bytes_down;
    millis started, progressed;
};

static inline struct share *exchange_share(const struct exchange *exchange)
{
    return gateway_share(exchange->gateway, exchange->sandbox);
}

/* judge.c. The profile is NULL if a reload has removed it. */
const struct profile *exchange_profile(const struct exchange *exchange);
MUST_USE struct refusal exchange_standing(const struct exchange *exchange, millis now);
/* Whether its verdict may no longer hold, though the policy is the same. */
bool exchange_is_overtaken(const struct exchange *exchange, millis now);
/* `endpoint` may be NULL, or have no port. Otherwise it fills `*candidate`, which must outlive the facts. */
struct facts exchange_facts(struct exchange *exchange, const struct endpoint *endpoint, millis now,
                            struct candidate *candidate);
/* The decision with what is known now. `endpoint` may be NULL, or have no port. */
MUST_USE struct verdict exchange_judge(struct exchange *exchange, const struct endpoint *endpoint,
                                       millis now);
/* The same at each address of the route. It is that of the first to pass or, if none does, of the first. */
MUST_USE struct verdict exchange_judge_route(struct exchange *exchange, struct route *passing, millis now);
/* Whether the planned credentials are granted by the verdict and usable. `secrets` may be NULL. */
MUST_USE struct refusal exchange_check_credentials(struct exchange *exchange, millis now,
                                                   struct stored_secret *secrets[]);
/* Why the verdict refuses it. The body must still be held. */
struct diagnosis exchange_diagnose(struct exchange *exchange);
/* Whether its refusal is expected, and so is no news to a person. */
bool exchange_is_quiet(const struct exchange *exchange);
/* For a tool filter, whose context is the exchange. */
bool exchange_offers_tool(void *context, struct slice tool);

/* request_scan.c. Each is false if the exchange has stopped, or if the scan goes on in a later turn. */
/* For the head, and what is held of the body. A scan that has had to wait ends with exchange_proceed(). */
MUST_USE bool exchange_scan_held(struct exchange *exchange);
/* For a piece that follows. A scan that has had to wait ends with exchange_forward_body(). */
MUST_USE bool exchange_scan_piece(struct exchange *exchange, struct slice bytes);
MUST_USE bool exchange_scan_end(struct exchange *exchange, struct fields trailers);
/* Whether a key in its body is masked, if that is held whole. A model is sent its whole conversation on every
 * turn. */
bool exchange_masks_keys(const struct exchange *exchange);
/* These take NULL. */
bool request_scan_is_waiting(const struct request_scan *scan);
void request_scan_stop(struct request_scan *scan);
size_t request_scan_memory(const struct request_scan *scan);
void request_scan_free(struct request_scan *scan);

/* body_job.c. Whether reading its body could hold up the worker: it is held whole, and is large or
 * compressed; or it is the start of a compressed push. */
bool exchange_has_costly_body(const struct exchange *exchange);
/* A job that has started goes on, and its result is dropped. */
void exchange_abandon_job(struct exchange *exchange);
/* It takes NULL. */
size_t body_job_memory(const struct body_job *job);

/* read_ahead.c. Has the rules read the body in a job, and then goes on with exchange_proceed(). */
void exchange_read_ahead(struct exchange *exchange);

/* plan.c. False if it has been refused, or if a job makes the plan and then goes on with exchange_proceed().
 */
MUST_USE bool exchange_plan(struct exchange *exchange);
MUST_USE struct refusal exchange_plan_again(struct exchange *exchange);
void exchange_drop_plan(struct exchange *exchange);
/* For the log line of a request that is refused: notes whose placeholders it holds, and keeps no plan. */
void exchange_note_placeholders(struct exchange *exchange);
bool exchange_key_may_be_in_body(const struct exchange *exchange);

/* admit.c */
void exchange_admit(struct exchange *exchange);
/* Decides it with what is known now, and takes the next step. The second forgets its plan and route first. */
void exchange_proceed(struct exchange *exchange);
void exchange_start_over(struct exchange *exchange);
void exchange_hold(struct exchange *exchange, struct slice bytes);
/* Charges its sandbox for that many bytes beside `held`. False if that is more than it may hold. */
MUST_USE bool exchange_may_keep(struct exchange *exchange, size_t kept, uint64_t least_allowance);
/* After a reload: decides, plans and routes again. The verdict no longer points into the old policy. */
MUST_USE struct refusal exchange_readmit(struct exchange *exchange, millis now);

/* await.c. Takes over `control task`, which may be NULL for want of memory. */
void exchange_await(struct exchange *exchange, struct control_task *control_task, enum step step,
                    control_task_sequel *sequel);
void exchange_stop_awaiting(struct exchange *exchange);

/* approval request.c. The first logs a request that needs a person, and the second follows once that is
 * written. */
void exchange_refer(struct exchange *exchange);
void exchange_approval_request(struct exchange *exchange);

/* clear.c. The first goes on to exchange_charge() or exchange_mock(), or waits and proceeds again. */
void exchange_clear(struct exchange *exchange);
/* Whether it waits only for a mark that its profile does not rely on. */
bool exchange_can_skip_marking(const struct exchange *exchange);
bool exchange_completes_trifecta(const struct exchange *exchange);

/* mock.c */
void exchange_mock(struct exchange *exchange);

/* charge.c. The first goes on to exchange_record(), or refuses. */
void exchange_charge(struct exchange *exchange);
/* Whether its limits have room now. Nothing is counted. */
MUST_USE struct refusal exchange_quote(struct exchange *exchange);
/* Whether the rule that decides now is the one that was charged. */
MUST_USE struct refusal exchange_check_charge(const struct exchange *exchange);
void exchange_count_denial(struct exchange *exchange);

/* keys.c. The first waits for whichever of its keys is not at hand, and goes on to exchange_connect(). */
void exchange_gather_keys(struct exchange *exchange);
/* Whether one has lapsed since. If so, the exchange has left its origin to gather them again, or has stopped.
 */
bool exchange_lacks_key(struct exchange *exchange, millis now);
/* The only place where a key is written. `swapped->text` needs buffer_free() whatever the outcome. */
MUST_USE struct refusal exchange_put_keys(struct exchange *exchange, millis now, struct swapped *swapped);
/* Adds more of the body to `held`, signed again. */
MUST_USE struct refusal exchange_sign_body(struct exchange *exchange, struct slice bytes);
/* Adds what AWS quotes when it rejects a signature. */
void exchange_add_signed_needles(const struct exchange *exchange, struct needles *needles);
/* After a 401. */
void exchange_doubt_keys(const struct exchange *exchange);

/* connect.c */
void exchange_connect(struct exchange *exchange);
void exchange_stop_connecting(struct exchange *exchange);

/* forward.c */
/* Sends a piece of the body that has been scanned. */
void exchange_forward_body(struct exchange *exchange, struct slice bytes);
void exchange_send(struct exchange *exchange, struct upstream *upstream);
/* Whether sending it twice would do no harm; and whether it also can be sent twice. */
bool exchange_is_harmless(const struct exchange *exchange);
bool exchange_is_repeatable(const struct exchange *exchange);
/* Whether its response could hold an MCP server's list of tools. */
bool exchange_may_list_tools(const struct exchange *exchange);

/* respond.c. False if there is no memory. */
MUST_USE bool exchange_update_needles(struct exchange *exchange);
/* Gives the client a response that the origin has finished sending. */
void exchange_release_response(struct exchange *exchange, struct response *response, struct slice body);

/* capture.c. The first is false if there is no memory. The next three stand in for respond.c's. */
MUST_USE bool capture_begin(struct exchange *exchange);
void capture_head(struct exchange *exchange, const struct response *response);
void capture_body(struct exchange *exchange, struct slice bytes);
void capture_end(struct exchange *exchange);
size_t capture_memory(const struct held_response *held);
void capture_free(struct held_response *held);

/* weigh.c. False if it has grown when its sandbox may not. The second then stops it. */
bool exchange_weigh(struct exchange *exchange);
bool exchange_fits(struct exchange *exchange);

/* internal.c. Replies with one of keygate.internal's pages, which it leaves in `held`. */
void exchange_serve_internal(struct exchange *exchange);

/* answer.c. Gives the client the exchange's refusal, its mock or its page. False if there is no memory. */
MUST_USE bool exchange_answer(struct exchange *exchange);
/* Sends as much more of a mock's body as the client has room for. */
void exchange_send_mock_rest(struct exchange *exchange);

/* exchange.c */
/* Logs the decision, and once that is written either connects or refuses. */
void exchange_record(struct exchange *exchange);
/* Gives up on the origin and tells the client why, in whatever way is still open. */
void exchange_stop(struct exchange *exchange, struct refusal refusal, enum end end);
/* Answers it, now or when the client is ready to read that. */
void exchange_reply(struct exchange *exchange);
void exchange_leave_origin(struct exchange *exchange);
void exchange_uncharge_held(struct exchange *exchange);
void exchange_drop_held(struct exchange *exchange);

/* record.c */
void log_request(struct exchange *exchange);
/* Its line could not be written, so it is counted for a summary. */
void log_unwritten(const struct exchange *exchange);
void log_key_found(const struct exchange *exchange, enum alarm alarm, const char *credential);
void log_quarantine(const struct exchange *exchange);
void log_response(const struct exchange *exchange);
/* METHOD URL with no query, and no placeholder or token. */
void describe_request(const struct exchange *exchange, struct buffer *out);

/* judge.c. For a tunnel to a port that the run forwards or publishes, its port on the loopback; otherwise 0.
 */
uint16_t exchange_run_port(const struct exchange *exchange);
