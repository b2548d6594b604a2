/* Deciding when a secret is read and a token minted, and answering the requests that wait for either. */
#include "fetcher_internal.h"

#include "keygate/keys/mint.h"
#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

#define DOUBT_INTERVAL (30 * SECOND)
#define DOUBT_PATIENCE (2 * SECOND) /* since any sandbox can earn a 401, and all then wait */
#define RENEWAL_LEAD (10 * MINUTE)

struct waiter {
    struct control_task control_task;
    struct stored_secret *secret;
};

bool fetcher_can_send(const struct fetcher *fetcher, millis now)
{
    bool has_key = fetcher->parts.items[PART_SENT] || fetcher->parts.certificate;
    return has_key && now < fetcher->parts.expires && now < fetcher->good_until && !fetcher->unsaved;
}

bool fetcher_is_fresh(const struct fetcher *fetcher, millis now)
{
    return fetcher_can_send(fetcher, now) && now < fetcher->stale_at && !fetcher->is_doubted;
}

struct fetcher_term fetcher_term_of(const struct fetcher *fetcher)
{
    return (struct fetcher_term){ fetcher->is_used ? fetcher->generation : 0, fetcher->secret_expires };
}

struct refusal fetcher_check_term(const struct fetcher *fetcher, struct fetcher_term *term, millis now)
{
    if (term->generation == 0)
        return NO_REFUSAL;
    if (term->generation == fetcher->generation)
        term->expires = fetcher->secret_expires; /* its source may have moved that */
    if (now >= term->expires)
        return REFUSE(CREDENTIAL_EXPIRED, "the key that it used has expired");
    if (fetcher->is_elsewhere && now >= fetcher->withdrawn_at)
        return REFUSE(CREDENTIAL_EXPIRED, "the source of the key that it used no longer gives one");
    return NO_REFUSAL;
}

void fetcher_doubt(struct fetcher *fetcher, uint64_t serial)
{
    if (fetcher->is_used && serial == fetcher->serial && clock_steady() >= fetcher->trusted_until)
        fetcher->is_doubted = true;
}

const char *fetcher_problem(const struct fetcher *fetcher)
{
    return fetcher->unsaved                ? "its new refresh token cannot be stored"
           : fetcher->reading.failures > 0 ? fetcher->reading.problem.text
           : fetcher->minting.failures > 0 ? fetcher->minting.problem.text
                                           : NULL;
}

const struct credential *credential_of(const struct control *control, const struct stored_secret *secret)
{
    const struct credential *credential =
        control->state.policy ? policy_credential(control->state.policy, secret->record.name) : NULL;
    return credential && secret->record.owner[0] && credential->sourcing.from != FROM_STORE ? NULL
                                                                                            : credential;
}

millis renewal_time(millis now, millis expires)
{
    return expires == NEVER ? NEVER : expires - millis_min((expires - now) / 4, RENEWAL_LEAD);
}

void attempt_ended(struct control *control, struct stored_secret *secret, struct attempts *attempts,
                   const struct error *error, millis longest_pause)
{
    if (!error) {
        if (attempts->failures > 0)
            notice("credential '%s' works again", secret->label.text);
        attempts->failures = 0;
        return;
    }
    attempts->problem = *error;
    state_mask_keys(&control->state, secret->record.owner, attempts->problem.text,
                    strlen(attempts->problem.text));
    if (attempts->failures == 0 && control->workers)
        notice("credential '%s': %s", secret->label.text, attempts->problem.text);
    attempts->due = clock_steady() + millis_min(SECOND << size_min(attempts->failures++, 6),
                                                millis_min(longest_pause, MINUTE));
}

static bool wants_reading(const struct fetcher *fetcher, bool is_doubted, bool renews, millis now)
{
    bool is_lapsed = fetcher->is_elsewhere && now >= fetcher->good_until;
    if (fetcher->reading.is_under_way || (!renews && fetcher->waiters.count == 0))
        return false;
    return clock_steady() >= fetcher->reading.due ||
           (fetcher->reading.failures == 0 && (is_doubted || is_lapsed));
}

/* A token that nothing has used is left to expire. */
static bool wants_minting(const struct stored_secret *secret, bool is_doubted, bool renews, millis now)
{
    const struct fetcher *fetcher = &secret->fetcher;
    if (fetcher->minting.is_under_way || now >= fetcher->good_until || fetcher->unsaved ||
        clock_steady() < fetcher->minting.due)
        return false;
    bool has_token = fetcher->parts.items[PART_SENT];
    return is_doubted || (fetcher->waiters.count > 0 && (!has_token || now >= fetcher->stale_at)) ||
           (renews && has_token && now >= fetcher->renew_at && secret->last_use >= fetcher->minted);
}

/* Says whether a better key is on its way. */
static bool start_what_is_due(struct control *control, struct stored_secret *secret,
                              const struct credential *credential, millis now)
{
    struct fetcher *fetcher = &secret->fetcher;
    bool mints = credential_mints(credential), renews = !control->state.draining;
    bool is_doubted = fetcher->is_doubted && !fetcher->checking_doubt_until;
    if (is_doubted)
        fetcher->checking_doubt_until = clock_steady() + DOUBT_PATIENCE;
    if ((control->workers || !fetcher->is_elsewhere) &&
        wants_reading(fetcher, is_doubted && !mints && fetcher->is_elsewhere, renews, now))
        fetcher_read(control, secret, credential);
    enum turn turn = control->workers && mints && wants_minting(secret, is_doubted, renews, now)
                         ? fetcher_take_turn(control, secret)
                         : TURN_FAILED;
    if (turn == TURN_TAKEN)
        fetcher_mint(control, secret, credential);
    bool is_under_way_elsewhere =
        fetcher->checking_doubt_until && fetcher->is_doubted && fleet_has_other(control, fetcher->minter);
    return fetcher->minting.is_under_way || turn == TURN_AWAITED || is_under_way_elsewhere ||
           (fetcher->reading.is_under_way && (!mints || now >= fetcher->good_until));
}

static void answer_waiters(struct control *control, struct fetcher *fetcher, struct refusal refusal)
{
    if (fetcher->waiters.count == 0)
        return;
    for (struct link *link; (link = list_pop(&fetcher->waiters));)
        control_task_finish(CONTAINER_OF(link, struct control_task, link), refusal);
    workers_wake(control->workers);
}

void fetcher_advance(struct control *control, struct stored_secret *secret)
{
    struct fetcher *fetcher = &secret->fetcher;
    millis now = clock_wall();
    bool is_wanted = fetcher->is_used && !secret_is_revoked(secret) && now < secret->record.expires;
    bool is_busy = is_wanted && start_what_is_due(control, secret, credential_of(control, secret), now);
    fetcher->is_failing = fetcher_problem(fetcher) != NULL;
    if (fetcher->checking_doubt_until &&
        (!is_busy || fetcher->is_failing || clock_steady() >= fetcher->checking_doubt_until)) {
        fetcher->trusted_until = clock_steady() + DOUBT_INTERVAL;
        fetcher->is_doubted = false;
        fetcher->checking_doubt_until = 0;
    }
    /* A request does not wait for one more try if it can do without. */
    bool can_send = fetcher_can_send(fetcher, now);
    if (!is_busy || fetcher_is_fresh(fetcher, now) || (can_send && fetcher->is_failing))
        answer_waiters(control, fetcher, can_send || !is_wanted ? NO_REFUSAL : UNAVAILABLE);
}

static void run_waiter(struct control *control, struct control_task *control_task)
{
    struct stored_secret *secret = CONTAINER_OF(control_task, struct waiter, control_task)->secret;
    list_append(&secret->fetcher.waiters, &control_task->link);
    fetcher_advance(control, secret);
}

struct control_task *control_task_to_fetch(struct sandbox *sandbox, struct stored_secret *secret)
{
    struct waiter *waiter = control_task_new(sizeof *waiter, run_waiter, sandbox);
    if (!waiter)
        return NULL;
    waiter->secret = secret;
    return &waiter->control_task;
}

static void drop_abandoned(struct fetcher *fetcher)
{
    LIST_EACH(link, &fetcher->waiters) {
        struct control_task *control_task = CONTAINER_OF(link, struct control_task, link);
        if (control_task->state == CONTROL_TASK_ABANDONED) {
            list_remove(link);
            control_task_release(control_task);
        }
    }
}

void fetchers_advance(struct control *control)
{
    LIST_EACH(link, &control->state.secrets) {
        struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        drop_abandoned(&secret->fetcher);
        fetcher_save_refresh_token(control, secret);
        fetcher_share(control, secret);
        fetcher_advance(control, secret);
    }
}

void fetcher_restart(struct control *control, struct stored_secret *secret)
{
    const struct credential *credential = credential_of(control, secret);
    struct fetcher *fetcher = &secret->fetcher;
    for (enum key_part part = 0; part < KEY_PARTS; part++)
        state_replace_part(&control->state, secret, part, NULL);
    state_replace_certificate(&control->state, secret, NULL);
    fetcher_cancel_reading(fetcher, false);
    secret_free(fetcher->material);
    fetcher->material = NULL;
    fetcher->generation++;
    fetcher->good_until = fetcher->trusted_until = fetcher->reading.due = fetcher->minting.due = 0;
    fetcher->reading.failures = fetcher->minting.failures = 0;
    fetcher->settings = credential ? credential->fetcher_fingerprint : (struct digest){ { 0 } };
    fetcher->is_used = credential && credential_is_fetched(credential);
    fetcher->is_elsewhere = credential && credential->sourcing.from != FROM_STORE;
}

/* One that needs no `secret add` has its entry from the start, so that it can be paused and revoked. */
static void add_entry(struct control *control, const struct credential *credential)
{
    struct stored_secret *secret = stored_secret_new(credential->name, "");
    if (!secret) {
        notice("there is no memory for credential '%s', so it is not sent; reload", credential->name);
        return;
    }
    secret->record.is_sourced = secret->is_unstored = true;
    secret->record.added = clock_wall();
    secret->record.expires = NEVER;
    state_add_secret(&control->state, secret);
}

void fetchers_follow_policy(struct control *control)
{
    struct state *state = &control->state;
    for (size_t i = 0; state->policy && i < state->policy->credentials.count; i++) {
        const struct credential *credential = state->policy->credentials.items[i];
        if (credential->sourcing.from != FROM_STORE && !state_secret(state, credential->name))
            add_entry(control, credential);
    }
    LIST_EACH(link, &state->secrets) {
        struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        const struct credential *credential = credential_of(control, secret);
        struct fetcher *fetcher = &secret->fetcher;
        if (!credential ||
            !slice_equal(digest_slice(&credential->fetcher_fingerprint), digest_slice(&fetcher->settings)))
            fetcher_restart(control, secret);
        else
            fetcher->reading.due = fetcher->minting.due = 0;
    }
}

void fetchers_stop(struct control *control)
{
    LIST_EACH(link, &control->state.secrets) {
        struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        fetcher_cancel_reading(&secret->fetcher, true);
        fetcher_save_refresh_token(control, secret);
        fetcher_share(control, secret);
        answer_waiters(control, &secret->fetcher, STOPPING);
    }
}
