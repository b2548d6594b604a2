/* Deciding when a secret is read and a token minted, and answering the requests that wait for either. */
#include "supply_internal.h"

#include "keygate/keys/mint.h"
#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

#define DOUBT_INTERVAL (30 * SECOND)
#define DOUBT_PATIENCE (2 * SECOND) /* since any sandbox can earn a 401, and all then wait */
#define RENEWAL_LEAD (10 * MINUTE)

struct waiter {
    struct errand errand;
    struct stored_secret *secret;
};

bool supply_can_send(const struct supply *supply, millis now)
{
    return supply->parts.items[PART_SENT] && now < supply->parts.expires && now < supply->good_until &&
           !supply->unsaved;
}

bool supply_is_fresh(const struct supply *supply, millis now)
{
    return supply_can_send(supply, now) && now < supply->stale_at && !supply->is_doubted;
}

struct supply_term supply_term_of(const struct supply *supply)
{
    return (struct supply_term){ supply->is_used ? supply->generation : 0, supply->secret_expires };
}

struct refusal supply_check_term(const struct supply *supply, struct supply_term *term, millis now)
{
    if (term->generation == 0)
        return NO_REFUSAL;
    if (term->generation == supply->generation)
        term->expires = supply->secret_expires; /* its source may have moved that */
    if (now >= term->expires)
        return REFUSE(CREDENTIAL_EXPIRED, "the key that it used has expired");
    if (supply->is_elsewhere && now >= supply->withdrawn_at)
        return REFUSE(CREDENTIAL_EXPIRED, "the source of the key that it used no longer gives one");
    return NO_REFUSAL;
}

void supply_doubt(struct supply *supply, uint64_t serial)
{
    if (supply->is_used && serial == supply->serial && clock_steady() >= supply->trusted_until)
        supply->is_doubted = true;
}

const char *supply_problem(const struct supply *supply)
{
    return supply->unsaved                ? "its new refresh token cannot be stored"
           : supply->reading.failures > 0 ? supply->reading.problem.text
           : supply->minting.failures > 0 ? supply->minting.problem.text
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
    state_mask_keys(&control->state, attempts->problem.text, strlen(attempts->problem.text));
    if (attempts->failures == 0 && control->crew)
        notice("credential '%s': %s", secret->label.text, attempts->problem.text);
    attempts->due = clock_steady() + millis_min(SECOND << size_min(attempts->failures++, 6),
                                                millis_min(longest_pause, MINUTE));
}

static bool wants_reading(const struct supply *supply, bool is_doubted, bool renews, millis now)
{
    bool is_lapsed = supply->is_elsewhere && now >= supply->good_until;
    if (supply->reading.is_under_way || (!renews && supply->waiters.count == 0))
        return false;
    return clock_steady() >= supply->reading.due ||
           (supply->reading.failures == 0 && (is_doubted || is_lapsed));
}

/* A token that nothing has used is left to expire. */
static bool wants_minting(const struct stored_secret *secret, bool is_doubted, bool renews, millis now)
{
    const struct supply *supply = &secret->supply;
    if (supply->minting.is_under_way || now >= supply->good_until || supply->unsaved ||
        clock_steady() < supply->minting.due)
        return false;
    bool has_token = supply->parts.items[PART_SENT];
    return is_doubted || (supply->waiters.count > 0 && (!has_token || now >= supply->stale_at)) ||
           (renews && has_token && now >= supply->renew_at && secret->last_use >= supply->minted);
}

/* Says whether a better key is on its way. */
static bool start_what_is_due(struct control *control, struct stored_secret *secret,
                              const struct credential *credential, millis now)
{
    struct supply *supply = &secret->supply;
    bool mints = credential_mints(credential), renews = !control->state.draining;
    bool is_doubted = supply->is_doubted && !supply->checking_doubt_until;
    if (is_doubted)
        supply->checking_doubt_until = clock_steady() + DOUBT_PATIENCE;
    if ((control->crew || !supply->is_elsewhere) &&
        wants_reading(supply, is_doubted && !mints && supply->is_elsewhere, renews, now))
        supply_read(control, secret, credential);
    enum turn turn = control->crew && mints && wants_minting(secret, is_doubted, renews, now)
                         ? supply_take_turn(control, secret)
                         : TURN_FAILED;
    if (turn == TURN_TAKEN)
        supply_mint(control, secret, credential);
    bool is_under_way_elsewhere =
        supply->checking_doubt_until && supply->is_doubted && fleet_has_other(control, supply->minter);
    return supply->minting.is_under_way || turn == TURN_AWAITED || is_under_way_elsewhere ||
           (supply->reading.is_under_way && (!mints || now >= supply->good_until));
}

static void answer_waiters(struct control *control, struct supply *supply, struct refusal refusal)
{
    if (supply->waiters.count == 0)
        return;
    for (struct link *link; (link = list_pop(&supply->waiters));)
        errand_finish(CONTAINER_OF(link, struct errand, link), refusal);
    crew_nudge(control->crew);
}

void supply_advance(struct control *control, struct stored_secret *secret)
{
    struct supply *supply = &secret->supply;
    millis now = clock_wall();
    bool is_wanted = supply->is_used && !secret_is_revoked(secret) && now < secret->record.expires;
    bool is_busy = is_wanted && start_what_is_due(control, secret, credential_of(control, secret), now);
    supply->is_failing = supply_problem(supply) != NULL;
    if (supply->checking_doubt_until &&
        (!is_busy || supply->is_failing || clock_steady() >= supply->checking_doubt_until)) {
        supply->trusted_until = clock_steady() + DOUBT_INTERVAL;
        supply->is_doubted = false;
        supply->checking_doubt_until = 0;
    }
    /* A request does not wait for one more try if it can do without. */
    bool can_send = supply_can_send(supply, now);
    if (!is_busy || supply_is_fresh(supply, now) || (can_send && supply->is_failing))
        answer_waiters(control, supply, can_send || !is_wanted ? NO_REFUSAL : UNAVAILABLE);
}

static void run_waiter(struct control *control, struct errand *errand)
{
    struct stored_secret *secret = CONTAINER_OF(errand, struct waiter, errand)->secret;
    list_append(&secret->supply.waiters, &errand->link);
    supply_advance(control, secret);
}

struct errand *errand_to_supply(struct sandbox *sandbox, struct stored_secret *secret)
{
    struct waiter *waiter = errand_new(sizeof *waiter, run_waiter, sandbox);
    if (!waiter)
        return NULL;
    waiter->secret = secret;
    return &waiter->errand;
}

static void drop_abandoned(struct supply *supply)
{
    LIST_EACH(link, &supply->waiters) {
        struct errand *errand = CONTAINER_OF(link, struct errand, link);
        if (errand->state == ERRAND_ABANDONED) {
            list_remove(link);
            errand_release(errand);
        }
    }
}

void supplies_advance(struct control *control)
{
    LIST_EACH(link, &control->state.secrets) {
        struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        drop_abandoned(&secret->supply);
        supply_save_refresh_token(control, secret);
        supply_share(control, secret);
        supply_advance(control, secret);
    }
}

void supply_restart(struct control *control, struct stored_secret *secret)
{
    const struct credential *credential = credential_of(control, secret);
    struct supply *supply = &secret->supply;
    for (enum key_part part = 0; part < KEY_PARTS; part++)
        state_replace_part(&control->state, secret, part, NULL);
    supply_cancel_reading(supply, false);
    secret_free(supply->material);
    supply->material = NULL;
    supply->generation++;
    supply->good_until = supply->trusted_until = supply->reading.due = supply->minting.due = 0;
    supply->reading.failures = supply->minting.failures = 0;
    supply->settings = credential ? credential->supply_fingerprint : (struct digest){ { 0 } };
    supply->is_used = credential && credential_is_supplied(credential);
    supply->is_elsewhere = credential && credential->sourcing.from != FROM_STORE;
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

void supplies_follow_policy(struct control *control)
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
        struct supply *supply = &secret->supply;
        if (!credential ||
            !slice_equal(digest_slice(&credential->supply_fingerprint), digest_slice(&supply->settings)))
            supply_restart(control, secret);
        else
            supply->reading.due = supply->minting.due = 0;
    }
}

void supplies_stop(struct control *control)
{
    LIST_EACH(link, &control->state.secrets) {
        struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        supply_cancel_reading(&secret->supply, true);
        supply_save_refresh_token(control, secret);
        supply_share(control, secret);
        answer_waiters(control, &secret->supply, STOPPING);
    }
}
