/* Getting tokens from a provider, and having it revoke them. */
#include "fetcher_internal.h"

#include "keygate/keys/mint.h"
#include "keygate/os/clock.h"
#include "keygate/store/fetched_keys.h"

/* So that a token does not expire on its way to the origin. */
#define STALE_MARGIN MINUTE

struct provider_job {
    struct own_request call;
    struct stored_secret *secret;
};

/* The secret and the policy may both have changed by the time it returns. */
struct mint {
    struct provider_job job;
    uint64_t generation, revocations;
    enum credential_type type;
    millis asked, lifetime;
    bool spends_refresh_token;
    struct digest origin;
    struct secret *client_secret;
};

const char *fetcher_recall_name(const struct fetcher *fetcher)
{
    const struct recall *recall = &fetcher->recall;
    return recall->calls_open > 0 || (recall->awaits_mint && fetcher->minting.is_under_way) ? "pending"
           : recall->outcome == RECALL_DONE                                                 ? "revoked"
           : recall->outcome == RECALL_FAILED                                               ? "failed"
                                                                                            : NULL;
}

static void on_recalled(struct control *control, struct control_task *control_task)
{
    struct provider_job *job = CONTAINER_OF(control_task, struct provider_job, call.control_task);
    struct recall *recall = &job->secret->fetcher.recall;
    json_t *answer;
    bool ok = provider_call_answer(&job->call, &answer, &recall->problem) &&
              ((job->call.status / 100 == 2 && !json_object_get(answer, "error")) ||
               mint_read_failure(job->call.status, answer, &recall->problem));
    state_mask_keys(&control->state, job->secret->record.owner, recall->problem.text,
                    strlen(recall->problem.text));
    recall->outcome = ok && recall->outcome != RECALL_FAILED ? RECALL_DONE : RECALL_FAILED;
    recall->calls_open--;
    json_decref(answer);
    control_task_release(control_task);
}

static void recall_tokens(struct control *control, struct stored_secret *secret,
                          const struct key_parts *parts)
{
    const struct credential *credential = credential_of(control, secret);
    struct recall *recall = &secret->fetcher.recall;
    if (!credential || !credential->minting.revoke_url)
        return;
    recall->awaits_mint = secret->fetcher.minting.is_under_way;
    if (!parts->items[PART_REFRESH_TOKEN] && !(parts->items[PART_SENT] && clock_wall() < parts->expires))
        return;
    struct provider_job *job = provider_call_new(control, sizeof *job, credential->name, on_recalled);
    if (!job) {
        recall->outcome = RECALL_FAILED;
        error_format(&recall->problem, "out of memory");
        return;
    }
    job->secret = secret;
    recall->calls_open++;
    provider_call_send(control, &job->call,
                       mint_write_revocation(credential, parts, &job->call.control_task.packed_request));
}

void fetcher_note_revocation(struct stored_secret *secret)
{
    secret->fetcher.revocations++;
    secret_free(atomic_exchange(&secret->fetcher.unsaved, NULL));
}

void fetcher_revoke(struct control *control, struct stored_secret *secret)
{
    struct fetcher *fetcher = &secret->fetcher;
    struct key_parts stored = { 0 };
    fetcher->recall.outcome = RECALL_NONE;
    /* With its source unread, only the newest refresh token is at hand, which is enough for a public client.
     */
    if (fetcher->is_used && !fetcher->material &&
        !store_get_refresh_token(control->store, secret->label.text, NULL, &stored.items[PART_REFRESH_TOKEN],
                                 &fetcher->recall.problem))
        fetcher->recall.outcome = RECALL_FAILED;
    recall_tokens(control, secret, fetcher->material ? &fetcher->parts : &stored);
    key_parts_free(&stored);
}

static bool save(struct control *control, const struct stored_secret *secret, const struct secret *token)
{
    struct error error;
    store_begin(control->store);
    store_put_refresh_token(control->store, secret->label.text, &secret->fetcher.origin_of_unsaved, token);
    return control_commit(control, &error);
}

void fetcher_save_refresh_token(struct control *control, struct stored_secret *secret)
{
    if (secret->fetcher.unsaved && save(control, secret, secret->fetcher.unsaved))
        secret_free(atomic_exchange(&secret->fetcher.unsaved, NULL));
}

/* The old one may be spent, so this is kept even if the token that came with it is of no more use. */
static void keep_refresh_token(struct control *control, const struct mint *mint, struct key_parts *minted)
{
    struct stored_secret *secret = mint->job.secret;
    struct fetcher *fetcher = &secret->fetcher;
    struct secret *token = minted->items[PART_REFRESH_TOKEN];
    bool is_current =
        fetcher->material && slice_equal(digest_slice(&mint->origin), digest_slice(&fetcher->origin));
    if (!token || !mint->spends_refresh_token || (fetcher->material && !is_current) ||
        secret_equal(token, fetcher->parts.items[PART_REFRESH_TOKEN]))
        return;
    minted->items[PART_REFRESH_TOKEN] = NULL;
    fetcher->origin_of_unsaved = mint->origin;
    bool is_saved = save(control, secret, token);
    struct secret *part = !is_current ? NULL : is_saved ? token : secret_copy(token);
    workers_suspend(
        control->workers); /* a worker that has found its key usable must not then find it otherwise */
    if (part)
        state_replace_part(&control->state, secret, PART_REFRESH_TOKEN, part);
    secret_free(atomic_exchange(&fetcher->unsaved, is_saved ? NULL : token));
    workers_resume(control->workers);
    if (is_saved && !part)
        secret_free(token);
}

void fetcher_take_token(struct control *control, struct stored_secret *secret, struct key_parts *minted,
                        millis asked)
{
    struct fetcher *fetcher = &secret->fetcher;
    workers_suspend(control->workers);
    state_replace_part(&control->state, secret, PART_SENT, minted->items[PART_SENT]);
    minted->items[PART_SENT] = NULL;
    fetcher->parts.expires = minted->expires;
    fetcher->stale_at = minted->expires - millis_min((minted->expires - asked) / 10, STALE_MARGIN);
    fetcher->renew_at = renewal_time(asked, minted->expires);
    fetcher->asked = asked;
    fetcher->minted = clock_wall();
    if (fetcher->minted >= fetcher->stale_at)
        fetcher->stale_at = minted->expires; /* the next would come no sooner */
    workers_resume(control->workers);
}

/* What is not taken was never sent anywhere, but an origin of the same provider may know it. */
static void retire_the_rest(struct control *control, struct stored_secret *secret, struct key_parts *minted)
{
    struct secret *token = minted->items[PART_SENT];
    minted->items[PART_SENT] = NULL;
    if (token) {
        workers_suspend(control->workers);
        state_retire(&control->state, secret, token);
        workers_resume(control->workers);
    }
    key_parts_free(minted);
}

static void on_minted(struct control *control, struct control_task *control_task)
{
    struct mint *mint = CONTAINER_OF(control_task, struct mint, job.call.control_task);
    struct stored_secret *secret = mint->job.secret;
    struct fetcher *fetcher = &secret->fetcher;
    struct key_parts minted = { .expires = NEVER };
    struct error error;
    json_t *answer;
    bool ok = provider_call_answer(&mint->job.call, &answer, &error) &&
              mint_read_answer(mint->type, mint->lifetime, mint->job.call.status, answer, mint->asked,
                               &minted, &error) &&
              (minted.expires > clock_wall() ||
               FAIL(&error, "the provider's token expired at %s; is this machine's clock right?",
                    time_format(minted.expires).text));
    json_decref(answer);
    minted.items[PART_CLIENT_SECRET] = mint->client_secret;
    fetcher->minting.is_under_way = fetcher->recall.awaits_mint = false;
    if (mint->revocations != fetcher->revocations)
        recall_tokens(control, secret, &minted);
    else
        keep_refresh_token(control, mint, &minted);
    if (mint->generation == fetcher->generation) {
        if (ok)
            fetcher_take_token(control, secret, &minted, mint->asked);
        else if (fetcher->is_elsewhere && fetcher->minting.failures == 0)
            fetcher->reading.due = 0; /* its source may have a newer secret */
        attempt_ended(control, secret, &fetcher->minting, ok ? NULL : &error, NEVER);
    }
    retire_the_rest(control, secret, &minted);
    control_task_release(control_task);
    fetcher_share(control, secret);
    fetcher_advance(control, secret);
}

void fetcher_mint(struct control *control, struct stored_secret *secret, const struct credential *credential)
{
    struct fetcher *fetcher = &secret->fetcher;
    struct mint *mint = provider_call_new(control, sizeof *mint, credential->name, on_minted);
    if (!mint) {
        attempt_ended(control, secret, &fetcher->minting, &(struct error){ "out of memory" }, NEVER);
        return;
    }
    mint->job.secret = secret;
    mint->generation = fetcher->generation;
    mint->revocations = fetcher->revocations;
    mint->type = credential->type;
    mint->asked = clock_wall();
    mint->lifetime = credential->minting.lifetime;
    mint->spends_refresh_token = fetcher->parts.items[PART_REFRESH_TOKEN];
    mint->origin = fetcher->origin;
    mint->client_secret = secret_copy(fetcher->parts.items[PART_CLIENT_SECRET]);
    fetcher->minting.is_under_way = true;
    provider_call_send(control, &mint->job.call,
                       mint_write_request(credential, fetcher->material, &fetcher->parts, mint->asked,
                                          &mint->job.call.control_task.packed_request));
}
