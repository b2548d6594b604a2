/* In a fleet, one node at a time mints a secret's token, and the others take it from the store. */
#include "control/fleet/follow.h"
#include "supply_internal.h"

#include "keygate/keys/mint.h"
#include "keygate/store/supplies.h"

/* A node that was lost in mid-turn may hold the next refresh token, and some providers punish a second use of
 * the last. */
#define LOST_TURN_GRACE (5 * MINUTE)

static bool shares(const struct control *control, const struct stored_secret *secret)
{
    const struct credential *credential =
        control->fleet.is_shared && secret->supply.material ? credential_of(control, secret) : NULL;
    return credential && credential_mints(credential);
}

static struct digest basis_of(const struct control *control, const struct supply *supply)
{
    return store_mint_basis(control->store, supply->material, &supply->settings);
}

static bool take_refresh_token(struct control *control, struct stored_secret *secret, struct error *error)
{
    struct supply *supply = &secret->supply;
    struct secret *newest = NULL;
    if (supply->parts.items[PART_REFRESH_TOKEN] && !supply->unsaved &&
        !store_get_refresh_token(control->store, secret->label.text, &supply->origin, &newest, error))
        return false;
    if (!newest || secret_equal(newest, supply->parts.items[PART_REFRESH_TOKEN])) {
        secret_free(newest);
        return true;
    }
    crew_hold(control->crew);
    state_replace_part(&control->state, secret, PART_REFRESH_TOKEN, newest);
    crew_release(control->crew);
    return true;
}

bool supply_follow(struct control *control, struct stored_secret *secret, struct error *error)
{
    struct supply *supply = &secret->supply;
    struct mint_record record;
    if (!shares(control, secret))
        return true;
    if (!take_refresh_token(control, secret, error) ||
        !store_get_mint(control->store, secret->label.text, &record, error))
        return false;
    struct digest basis = basis_of(control, supply);
    struct key_parts minted = { .items[PART_SENT] = record.token, .expires = record.expires };
    memcpy(supply->minter, record.node, NODE_ID_SIZE);
    if (record.token && !supply->owes_token && clock_wall() < record.expires &&
        slice_equal(digest_slice(&basis), digest_slice(&record.basis)) &&
        !secret_equal(record.token, supply->parts.items[PART_SENT])) {
        supply_take_token(control, secret, &minted, record.asked);
        attempt_ended(control, secret, &supply->minting, NULL, NEVER);
    }
    key_parts_free(&minted);
    return true;
}

bool follow_mints(struct follower *follower, struct error *error)
{
    struct control *control = follower->control;
    const char *label = follower->note->name;
    struct stored_secret *only = label ? state_secret(&control->state, label) : NULL;
    if (only && !supply_follow(control, only, error))
        return false;
    if (only)
        supply_advance(control, only);
    for (struct link *link = label ? NULL : control->state.secrets.first; link; link = link->next) {
        if (!supply_follow(control, CONTAINER_OF(link, struct stored_secret, link), error))
            return false;
    }
    return true;
}

static bool put_mint(struct control *control, struct stored_secret *secret, bool claims, struct error *error)
{
    struct supply *supply = &secret->supply;
    struct mint_record record = { .asked = supply->asked, .expires = supply->parts.expires };
    if (supply->material) {
        record.basis = basis_of(control, supply);
        record.token = supply->parts.items[PART_SENT];
    }
    if (claims)
        memcpy(record.node, control->fleet.self.id, NODE_ID_SIZE);
    store_begin(control->store);
    store_put_mint(control->store, secret->label.text, &record);
    if (!control_commit(control, error))
        return false;
    memcpy(supply->minter, record.node, NODE_ID_SIZE);
    return true;
}

enum turn supply_take_turn(struct control *control, struct stored_secret *secret)
{
    struct supply *supply = &secret->supply;
    struct error error;
    if (!control->fleet.is_shared)
        return TURN_TAKEN;
    if (!fleet_may_write(control) || fleet_has_other(control, supply->minter))
        return TURN_AWAITED;
    if (supply->parts.items[PART_REFRESH_TOKEN] && fleet_may_regain(control, supply->minter, LOST_TURN_GRACE))
        error_format(
            &error,
            "the node that was renewing its token has lost touch, and may have spent the refresh token");
    else if ((supply->owes_token = put_mint(control, secret, true, &error)))
        return TURN_TAKEN;
    attempt_ended(control, secret, &supply->minting, &error, NEVER);
    return TURN_FAILED;
}

void supply_share(struct control *control, struct stored_secret *secret)
{
    struct supply *supply = &secret->supply;
    struct error error;
    if (!supply->owes_token || supply->minting.is_under_way || supply->unsaved || !fleet_may_write(control))
        return;
    if (!control->fleet.is_shared || fleet_has_other(control, supply->minter) ||
        put_mint(control, secret, false, &error))
        supply->owes_token = false;
}
