#include "fleet_internal.h"

#include "keygate/os/notice.h"

/* A process that is alone holds no part of a budget, and shares no token. */
static void share_afresh(struct control *control)
{
    struct error ignored; /* what is left only makes the parts of budgets smaller */
    store_begin(control->store);
    store_drop_all_shares(control->store);
    IGNORE_RESULT(store_commit(control->store, &ignored));
}

/* A token that is being minted must not be minted by the next process too. */
static void claim_work(struct control *control)
{
    fleet_lock(control);
    share_afresh(control);
    fetchers_claim_turns(control);
    spending_reconsider(control);
    fleet_unlock(control);
}

bool overlap_begin(struct control *control, struct error *error)
{
    struct fleet *fleet = &control->fleet;
    if (fleet->overlap.is_on)
        return true;
    if (!fleet->is_shared && !store_get_revision(control->store, &fleet->self.applied, error))
        return false;
    fleet->overlap.is_on = true;
    audit_share(control->audit, true);
    if (!fleet->is_shared) {
        roster_shared()->revision = fleet->self.applied;
        store_set_overlapped(control->store, true);
        claim_work(control);
    }
    return true;
}

void overlap_end_if_alone(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    if (!fleet->overlap.is_on || fleet->confirmations.count > 0 || roster_next(NULL))
        return;
    fleet_lock(control);
    bool has_caught_up = fleet->is_shared || fleet_may_write(control);
    if (has_caught_up && !fleet->is_shared)
        share_afresh(control);
    fleet_unlock(control);
    if (!has_caught_up)
        return;
    control_refresh_usage(control, TOPIC_SANDBOX);
    control_refresh_usage(control, TOPIC_SECRET);
    audit_share(control->audit, false);
    fleet->overlap = (struct overlap){ 0 };
    if (!fleet->is_shared) {
        store_set_overlapped(control->store, false);
        spending_reconsider(control);
    }
}

static bool lacks(const struct roster_entry *other, uint64_t revision, uint64_t reloads)
{
    return other->stage != PROCESS_PREPARING && (other->revision < revision || other->reloads < reloads);
}

static void end_if_stuck(struct overlap_peer *peer, struct roster_entry *other, millis now)
{
    const struct roster *roster = roster_shared();
    uint64_t progress = other->reloads < roster->reloads ? 0 : other->revision + 1;
    if (!lacks(other, roster->revision, roster->reloads))
        peer->behind_since = 0;
    else if (peer->behind_since == 0 || progress > peer->progress)
        peer->behind_since = now;
    peer->progress = progress;
    if (peer->behind_since == 0 || now - peer->behind_since < ROSTER_PATIENCE ||
        other->stage == PROCESS_IN_CHARGE || other->must_end)
        return;
    notice("process %d has not confirmed a change, so it is ended", other->pid);
    other->must_end = true;
}

static void forget(struct control *control, struct overlap_peer *peer)
{
    if (peer->id[0] && !control->fleet.is_shared) {
        fleet_lock(control);
        IGNORE_RESULT(store_drop_holds(control->store, peer->id, &control->fleet.problem));
        fleet_unlock(control);
    }
    *peer = (struct overlap_peer){ 0 };
}

static void watch_others(struct control *control)
{
    struct overlap *overlap = &control->fleet.overlap;
    struct roster_entry *next = roster_next(NULL);
    overlap->others = 0;
    for (size_t i = 0; i < ROSTER_SIZE; i++) {
        struct overlap_peer *peer = &overlap->peers[i];
        struct roster_entry *other = next == &roster_shared()->entries[i] ? next : NULL;
        if (!other || other->pid != peer->pid)
            forget(control, peer);
        if (!other)
            continue;
        overlap->others++;
        peer->pid = other->pid;
        if (other->stage != PROCESS_PREPARING)
            memcpy(peer->id, other->id, NODE_ID_SIZE - 1);
        end_if_stuck(peer, other, clock_steady());
        next = roster_next(other);
    }
}

void overlap_attend(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    if (!fleet->overlap.is_on)
        return;
    if (!fleet->is_shared && roster_shared()->revision > fleet->self.applied) {
        fleet_lock(control);
        fleet_unlock(control);
    }
    watch_others(control);
    confirmations_settle(control);
}

bool overlap_has_confirmed(const struct control *control, const struct confirmation *confirmation)
{
    ROSTER_EACH(other) {
        if (lacks(other, control->fleet.is_shared ? 0 : confirmation->revision, confirmation->reloads))
            return false;
    }
    return true;
}

bool overlap_has_process(const char *node_id)
{
    ROSTER_EACH(other) {
        if (other->stage != PROCESS_PREPARING && strncmp(other->id, node_id, sizeof other->id) == 0)
            return true;
    }
    return false;
}

void overlap_announce_reload(const struct control *control)
{
    if (control->fleet.overlap.is_on)
        roster_self()->reloads = ++roster_shared()->reloads;
}

bool overlap_end_uninformed(void)
{
    if (!roster_next(NULL))
        return true;
    notice("a restriction has not reached the store, so the processes from before the restart are ended");
    return roster_end_others();
}

json_t *overlap_view(void)
{
    json_t *processes = json_array();
    ROSTER_EACH(other) {
        if (other->stage == PROCESS_RETIRED)
            json_array_append_new(processes, json_integer(other->pid));
    }
    return processes;
}
