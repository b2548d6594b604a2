/* Keeping up with a shared store: the lease, the lock, and catching up. */
#include "fleet_internal.h"
#include "follow.h"

#include "keygate/base/encoding.h"
#include "keygate/os/node.h"
#include "keygate/os/notice.h"

#include <openssl/rand.h>
#include <stdio.h>

enum { RENEWALS_EACH_LEASE = 5 };
#define RETRY_PAUSE (SECOND / 5)

static millis at_least(millis least, millis time)
{
    return time > least ? time : least;
}

struct catching_up {
    struct control *control;
    uint64_t revision;
};

static bool follow_note(void *context, const struct change_note *note, struct error *error)
{
    struct catching_up *catching_up = context;
    if (note->revision > catching_up->revision)
        catching_up->revision = note->revision;
    return follow(catching_up->control, note, error);
}

/* The connection to a file is never lost. */
static bool reach(struct control *control, uint64_t *session, struct error *error)
{
    *session = 1;
    return !control->fleet.is_shared ||
           store_reach(control->store, control->fleet.self.lease, session, error);
}

/* After a lost connection it reads everything: it may have been away for long, or the database may be
 * another. */
static bool catch_up(struct control *control, struct error *error)
{
    struct fleet *fleet = &control->fleet;
    struct catching_up progress = { control, fleet->self.applied };
    uint64_t session;
    if (!reach(control, &session, error))
        return false;
    fleet->is_following = true;
    bool ok = (session == fleet->session ||
               (store_get_revision(control->store, &progress.revision, error) &&
                follow(control, &(struct change_note){ .topic = TOPIC_EVERYTHING }, error))) &&
              store_each_change(control->store, progress.revision, follow_note, &progress, error);
    fleet->is_following = false;
    if (ok && session != fleet->session)
        peers_doubt(control);
    if (ok) {
        fleet->session = session;
        fleet->self.applied = progress.revision;
    }
    return ok;
}

static void report_progress(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    if (!fleet->is_shared)
        roster_self()->revision = fleet->self.applied;
    if (fleet->is_member && fleet->reported != fleet->self.applied &&
        store_put_progress(control->store, fleet->self.id, fleet->self.applied, &fleet->problem))
        fleet->reported = fleet->self.applied;
}

bool fleet_open(struct control *control, struct error *error)
{
    struct fleet *fleet = &control->fleet;
    fleet->is_shared = store_is_shared(control->store);
    fleet->overlap.is_on = roster_next(NULL) != NULL;
    store_set_overlapped(control->store, fleet->overlap.is_on && !fleet->is_shared);
    fleet->session = !fleet_has_peers(fleet);
    return fleet_has_peers(fleet)
               ? catch_up(control, error)
               : follow(control, &(struct change_note){ .topic = TOPIC_EVERYTHING }, error);
}

/*
 * Renews the lease. The node's row is written before the changes are read, so a node whose change this one
 * misses will see the row, and wait.
 */
static bool renew(struct control *control, struct error *error)
{
    struct fleet *fleet = &control->fleet;
    millis began = clock_since_boot();
    uint64_t session;
    fleet->self.beat++;
    fleet->self.seen = clock_wall();
    memcpy(fleet->self.policy, control->state.policy->digest, sizeof control->state.policy->digest);
    fleet->next_renewal = began + RETRY_PAUSE;
    if (!store_reach(control->store, fleet->self.lease, &session, error))
        return false;
    struct node_record record = fleet->self;
    record.applied = fleet->reported = session == fleet->session ? record.applied : 0;
    if (!store_put_node(control->store, &record, error) || !catch_up(control, error))
        return false;
    control->state.lease_until = began + fleet->self.lease;
    fleet->next_renewal = began + fleet->self.lease / RENEWALS_EACH_LEASE;
    report_progress(control);
    if (peers_read(control))
        peers_prune(control);
    return true;
}

/* From now on the home's other processes wait for this one, so it must have what they did until now. */
static bool enter_roster(struct control *control, struct error *error)
{
    struct fleet *fleet = &control->fleet;
    memcpy(roster_self()->id, fleet->self.id, NODE_ID_SIZE);
    roster_self()->stage = PROCESS_STARTING;
    if (roster_self()->reloads != roster_shared()->reloads)
        return FAIL(error, "the policy was reloaded meanwhile; try again");
    return fleet->is_shared || !fleet->overlap.is_on || catch_up(control, error);
}

size_t fleet_size(const struct fleet *fleet)
{
    size_t count = fleet->is_shared ? fleet->peers.count : 1 + size_max(fleet->overlap.others, 1);
    return fleet->is_member || fleet->overlap.is_on ? size_max(count, 1) : 0;
}

bool fleet_join(struct control *control, struct error *error)
{
    struct fleet *fleet = &control->fleet;
    char chance[NODE_ID_SIZE / 2];
    if (RAND_bytes((unsigned char *)chance, sizeof chance) != 1)
        return FAIL(error, "there is no randomness");
    hex_encode((struct slice){ chance, sizeof chance }, fleet->self.id);
    if (!enter_roster(control, error))
        return false;
    if (!fleet->is_shared)
        return true;
    snprintf(fleet->self.name, NAME_SIZE, "%s", node_name().text);
    snprintf(fleet->self.version, NAME_SIZE, KEYGATE_VERSION);
    fleet->self.started = clock_wall();
    fleet->is_member = true;
    control->state.lease_until = 0;
    return renew(control, error);
}

void fleet_close(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    if (fleet->is_member && !(store_drop_holds(control->store, fleet->self.id, &fleet->problem) &&
                              store_drop_node(control->store, &fleet->self, &fleet->problem)))
        notice("%s; the other nodes will wait for this one's lease to run out", fleet->problem.text);
    peers_free(control);
}

static void say_how_it_stands(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    bool lacks_lease = !state_has_lease(&control->state);
    if (lacks_lease && !fleet->lacks_lease)
        notice("this node's lease has run out, so it refuses all requests: %s",
               fleet->problem.text[0] ? fleet->problem.text : "it was held up");
    else if (!lacks_lease && fleet->lacks_lease)
        notice("this node has its lease again");
    fleet->lacks_lease = lacks_lease;
}

static bool renew_if_due(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    if (!fleet->is_member || clock_since_boot() < fleet->next_renewal)
        return false;
    if (renew(control, &fleet->problem))
        fleet->problem.text[0] = '\0';
    say_how_it_stands(control);
    return true;
}

void fleet_attend(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    unsigned news = store_take_news(control->store);
    if (!renew_if_due(control) && fleet->is_member && (news & NEWS_OF_CHANGES) &&
        catch_up(control, &fleet->problem))
        report_progress(control);
    if (fleet->confirmations.count > 0 && (news & NEWS_OF_NODES))
        IGNORE_RESULT(peers_read(control));
    confirmations_settle(control);
}

static void lock(struct control *control, int tries)
{
    struct fleet *fleet = &control->fleet;
    struct error *error = &fleet->problem;
    uint64_t session;
    if (!fleet_has_peers(fleet) || fleet->lock_depth++ > 0)
        return;
    /*
     * After a lost connection, catch up before taking the lock: reading everything takes too long to hold it.
     */
    bool is_ready =
        reach(control, &session, error) && (session == fleet->session || catch_up(control, error));
    while (is_ready && tries-- > 0 &&
           store_lock(control->store, at_least(SECOND, fleet->self.lease / 4), error) == LOCK_BUSY)
        renew_if_due(control);
    if (!store_is_locked(control->store) || !catch_up(control, error))
        store_unlock(control->store);
}

void fleet_lock(struct control *control)
{
    lock(control, LOCK_TRIES);
}

void fleet_try_lock(struct control *control)
{
    lock(control, 1);
}

void fleet_unlock(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    if (!fleet_has_peers(fleet) || --fleet->lock_depth > 0 || !store_is_locked(control->store))
        return;
    fleet->self.applied = fleet_revision(control);
    store_unlock(control->store);
    report_progress(control);
}

uint64_t fleet_revision(const struct control *control)
{
    uint64_t own = store_is_locked(control->store) ? store_revision_under_lock(control->store) : 0;
    return own > control->fleet.self.applied ? own : control->fleet.self.applied;
}

bool fleet_may_write(const struct control *control)
{
    return !fleet_has_peers(&control->fleet) ||
           (store_is_locked(control->store) && !control->fleet.is_following);
}
