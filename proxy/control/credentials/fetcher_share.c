/* In a fleet, one node at a time mints a secret's token, and the others take it from the store. */
#include "control/fleet/follow.h"
#include "fetcher_internal.h"

#include "keygate/keys/mint.h"
#include "keygate/store/fetched_keys.h"

/* A node that was lost in mid-turn may hold the next refresh token, and some providers punish a second use of
 * the last. */
#define LOST_TURN_GRACE (5 * MINUTE)

static bool shares(const struct control *control, const struct stored_secret *secret)
{
    const struct credential *credential =
        fleet_has_peers(&control->fleet) && secret->fetcher.material ? credential_of(control, secret) : NULL;
    return credential && credential_mints(credential);
}

static struct digest basis_of(const struct control *control, const struct fetcher *fetcher)
{
    return store_mint_basis(control->store, fetcher->material, &fetcher->settings);
}

static bool take_refresh_token(struct control *control, struct stored_secret *secret, struct error *error)
{
    struct fetcher *fetcher = &secret->fetcher;
    struct secret *newest = NULL;
    if (fetcher->parts.items[PART_REFRESH_TOKEN] && !fetcher->unsaved &&
        !store_get_refresh_token(control->store, secret->label.text, &fetcher->origin, &newest, error))
        return false;
    if (!newest || secret_equal(newest, fetcher->parts.items[PART_REFRESH_TOKEN])) {
        secret_free(newest);
        return true;
    }
    workers_suspend(control->workers);
    state_replace_part(&control->state, secret, PART_REFRESH_TOKEN, newest);
    workers_resume(control->workers);
    return true;
}

bool fetcher_follow(struct control *control, struct stored_secret *secret, struct error *error)
{
    struct fetcher *fetcher = &secret->fetcher;
    struct mint_record record;
    if (!shares(control, secret))
        return true;
    if (!take_refresh_token(control, secret, error) ||
        !store_get_mint(control->store, secret->label.text, &record, error))
        return false;
    struct digest basis = basis_of(control, fetcher);
    struct key_parts minted = { .items[PART_SENT] = record.token, .expires = record.expires };
    memcpy(fetcher->minter, record.node, NODE_ID_SIZE);
    if (record.token && !fetcher->owes_token && clock_wall() < record.expires &&
        slice_equal(digest_slice(&basis), digest_slice(&record.basis)) &&
        !secret_equal(record.token, fetcher->parts.items[PART_SENT])) {
        fetcher_take_token(control, secret, &minted, record.asked);
        attempt_ended(control, secret, &fetcher->minting, NULL, NEVER);
    }
    key_parts_free(&minted);
    return true;
}

bool follow_mints(struct follower *follower, struct error *error)
{
    struct control *control = follower->control;
    const char *label = follower->note->name;
    struct stored_secret *only = label ? state_secret(&control->state, label) : NULL;
    if (only && !fetcher_follow(control, only, error))
        return false;
    if (only)
        fetcher_advance(control, only);
    for (struct link *link = label ? NULL : control->state.secrets.first; link; link = link->next) {
        if (!fetcher_follow(control, CONTAINER_OF(link, struct stored_secret, link), error))
            return false;
    }
    return true;
}

static bool put_mint(struct control *control, struct stored_secret *secret, bool claims, struct error *error)
{
    struct fetcher *fetcher = &secret->fetcher;
    struct mint_record record = { .asked = fetcher->asked, .expires = fetcher->parts.expires };
    if (fetcher->material) {
        record.basis = basis_of(control, fetcher);
        record.token = fetcher->parts.items[PART_SENT];
    }
    if (claims)
        memcpy(record.node, control->fleet.self.id, NODE_ID_SIZE);
    store_begin(control->store);
    store_put_mint(control->store, secret->label.text, &record);
    if (!control_commit(control, error))
        return false;
    memcpy(fetcher->minter, record.node, NODE_ID_SIZE);
    return true;
}

enum turn fetcher_take_turn(struct control *control, struct stored_secret *secret)
{
    struct fetcher *fetcher = &secret->fetcher;
    struct error error;
    if (!fleet_has_peers(&control->fleet))
        return TURN_TAKEN;
    if (!fleet_may_write(control) || fleet_has_other(control, fetcher->minter))
        return TURN_AWAITED;
    if (fetcher->parts.items[PART_REFRESH_TOKEN] &&
        fleet_may_regain(control, fetcher->minter, LOST_TURN_GRACE))
        error_format(
            &error,
            "the node that was renewing its token has lost touch, and may have spent the refresh token");
    else if ((fetcher->owes_token = put_mint(control, secret, true, &error)))
        return TURN_TAKEN;
    attempt_ended(control, secret, &fetcher->minting, &error, NEVER);
    return TURN_FAILED;
}

void fetcher_share(struct control *control, struct stored_secret *secret)
{
    struct fetcher *fetcher = &secret->fetcher;
    struct error error;
    if (!fetcher->owes_token || fetcher->minting.is_under_way || fetcher->unsaved ||
        !fleet_may_write(control))
        return;
    if (!fleet_has_peers(&control->fleet) || fleet_has_other(control, fetcher->minter) ||
        put_mint(control, secret, false, &error))
        fetcher->owes_token = false;
}

void fetchers_claim_turns(struct control *control)
{
    struct error ignored;
    LIST_EACH(link, &control->state.secrets) {
        struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        struct fetcher *fetcher = &secret->fetcher;
        bool claims = fetcher->minting.is_under_way || fetcher->unsaved;
        if (shares(control, secret) && (claims || fetcher->parts.items[PART_SENT]))
            fetcher->owes_token = put_mint(control, secret, claims, &ignored) && claims;
    }
}
