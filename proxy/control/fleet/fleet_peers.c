/* The other nodes: which may still be serving, and waiting until they have a change. */
#include "fleet_internal.h"

#include "keygate/base/view.h"

#include <poll.h>
#include <stdlib.h>

#define LISTED_AFTER_LEASE HOUR

static struct peer *peer_at(struct link *link)
{
    return CONTAINER_OF(link, struct peer, link);
}

static struct peer *find(const struct list *peers, const char *id)
{
    LIST_EACH(link, peers) {
        if (strcmp(peer_at(link)->record.id, id) == 0)
            return peer_at(link);
    }
    return NULL;
}

static void free_all(struct list *peers)
{
    for (struct link *link; (link = list_pop(peers));)
        free(peer_at(link));
}

struct roll_call {
    const struct list *known;
    struct list peers;
};

static bool note_peer(void *context, const struct node_record *record)
{
    struct roll_call *call = context;
    const struct peer *known = find(call->known, record->id);
    struct peer *peer = malloc(sizeof *peer);
    if (!peer)
        return false;
    *peer = (struct peer){ .record = *record,
                           .beat_seen = known && known->record.beat == record->beat ? known->beat_seen
                                                                                    : clock_since_boot() };
    list_append(&call->peers, &peer->link);
    return true;
}

bool peers_read(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    struct roll_call call = { .known = &fleet->peers };
    millis began = clock_since_boot();
    bool ok = store_each_node(control->store, note_peer, &call, &fleet->problem);
    if (ok) {
        free_all(&fleet->peers);
        list_append_all(&fleet->peers, &call.peers);
        fleet->peers_read = began;
        LIST_EACH(link, &fleet->confirmations)
            CONTAINER_OF(link, struct confirmation, link)->knows_nodes = true;
    }
    free_all(&call.peers);
    return ok;
}

static millis lease_end(const struct peer *peer, millis began)
{
    return began + peer->record.lease + LEASE_MARGIN;
}

static bool has_lapsed(const struct fleet *fleet, const struct peer *peer)
{
    return fleet->peers_read >= lease_end(peer, peer->beat_seen);
}

static bool has_successor(const struct fleet *fleet, const struct peer *peer)
{
    LIST_EACH(link, &fleet->peers) {
        if (strcmp(peer_at(link)->record.name, peer->record.name) == 0 &&
            peer_at(link)->record.started > peer->record.started)
            return true;
    }
    return false;
}

void peers_prune(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    LIST_EACH(link, &fleet->peers) {
        const struct peer *peer = peer_at(link);
        if (has_lapsed(fleet, peer) && !store_drop_holds(control->store, peer->record.id, &fleet->problem))
            return;
        if (has_lapsed(fleet, peer) &&
            (has_successor(fleet, peer) || fleet->peers_read - peer->beat_seen >= LISTED_AFTER_LEASE) &&
            !store_drop_node(control->store, &peer->record, &fleet->problem))
            return;
    }
}

void peers_doubt(struct control *control)
{
    LIST_EACH(link, &control->fleet.peers)
        peer_at(link)->beat_seen = clock_since_boot();
}

bool fleet_may_regain(struct control *control, const char *node_id, millis grace)
{
    struct fleet *fleet = &control->fleet;
    if (!fleet_has_peers(fleet) || !node_id[0] || strcmp(node_id, fleet->self.id) == 0)
        return false;
    if (!fleet->is_shared)
        return overlap_has_process(node_id);
    if (!find(&fleet->peers, node_id) && !peers_read(control))
        return true;
    const struct peer *peer = find(&fleet->peers, node_id);
    return peer && fleet->peers_read < lease_end(peer, peer->beat_seen) + grace;
}

bool fleet_has_other(struct control *control, const char *node_id)
{
    return fleet_may_regain(control, node_id, 0);
}

bool fleet_slowest_clock(const struct control *control, millis *time)
{
    const struct fleet *fleet = &control->fleet;
    *time = NEVER;
    LIST_EACH(link, &fleet->peers) {
        const struct peer *peer = peer_at(link);
        if (strcmp(peer->record.id, fleet->self.id) != 0 && !has_lapsed(fleet, peer))
            *time =
                millis_min(*time, lease_end(peer, peer->record.seen) + clock_since_boot() - peer->beat_seen);
    }
    return !fleet->is_shared || (fleet->is_member && state_has_lease(&control->state));
}

/* A command has not watched the nodes for long enough to time their leases, so it goes by their clocks. */
void fleet_view(struct control *control, json_t *object)
{
    struct fleet *fleet = &control->fleet;
    json_t *nodes = json_array();
    const char *policy = NULL;
    bool differ = false, is_fresh = fleet->is_shared && peers_read(control);
    LIST_EACH(link, &fleet->peers) {
        const struct node_record *node = &peer_at(link)->record;
        bool is_self = strcmp(node->id, fleet->self.id) == 0;
        bool serves = is_self            ? state_has_lease(&control->state)
                      : fleet->is_member ? !has_lapsed(fleet, peer_at(link))
                                         : clock_wall() < lease_end(peer_at(link), node->seen);
        differ |= serves && policy && strcmp(policy, node->policy) != 0;
        policy = serves ? node->policy : policy;
        json_array_append_new(nodes, json_pack("{so ss sb so so so so}", "name",
                                               view_text(slice_of(node->name)), "state",
                                               !is_fresh && !is_self ? "unknown"
                                               : serves              ? "serving"
                                                                     : "lease_expired",
                                               "self", is_self, "policy", view_text(slice_of(node->policy)),
                                               "version", view_text(slice_of(node->version)), "started",
                                               view_time(node->started), "seen", view_time(node->seen)));
    }
    json_object_set_new(object, "nodes", nodes);
    json_object_set_new(object, "policies_differ", json_boolean(differ));
}

void fleet_await(struct control *control, struct confirmation *confirmation)
{
    confirmation->revision = fleet_revision(control);
    confirmation->since = clock_since_boot();
    confirmation->reloads = roster_shared()->reloads;
    confirmation->knows_nodes = !control->fleet.is_shared;
    list_append(&control->fleet.confirmations, &confirmation->link);
    if (control->fleet.is_shared)
        store_ring(control->store);
}

/*
 * How each node stands, or NULL while there is still reason to wait. A node that lacks the change began its
 * lease before the commit, and before its beat was seen. So that lease is timed from the earlier of the two.
 */
static json_t *view_outcome(const struct fleet *fleet, const struct confirmation *confirmation, millis now)
{
    if (!confirmation->knows_nodes && now < confirmation->since + LEASE_MAX + LEASE_MARGIN)
        return NULL;
    json_t *nodes = json_array();
    LIST_EACH(link, &fleet->peers) {
        const struct peer *peer = peer_at(link);
        bool has_it =
            peer->record.applied >= confirmation->revision || strcmp(peer->record.id, fleet->self.id) == 0;
        if (!has_it && now < lease_end(peer, millis_min(peer->beat_seen, confirmation->since))) {
            json_decref(nodes);
            return NULL;
        }
        json_array_append_new(nodes, json_pack("{so ss}", "name", view_text(slice_of(peer->record.name)),
                                               "state", has_it ? "confirmed" : "lease_expired"));
    }
    return nodes;
}

void confirmations_settle(struct control *control)
{
    struct fleet *fleet = &control->fleet;
    if (fleet->confirmations.last &&
        !CONTAINER_OF(fleet->confirmations.last, struct confirmation, link)->knows_nodes)
        IGNORE_RESULT(peers_read(control));
    LIST_EACH(link, &fleet->confirmations) {
        struct confirmation *confirmation = CONTAINER_OF(link, struct confirmation, link);
        millis now = clock_since_boot();
        bool has_home = overlap_has_confirmed(control, confirmation);
        json_t *nodes = has_home ? view_outcome(fleet, confirmation, now) : NULL;
        if (nodes || (!has_home && now - confirmation->since >= 3 * ROSTER_PATIENCE)) {
            list_remove(link);
            confirmation->done(control, confirmation, nodes);
        }
    }
}

void fleet_await_all(struct control *control)
{
    while (control->fleet.confirmations.count > 0) {
        poll(&(struct pollfd){ store_watch(control->store), POLLIN, 0 }, 1, FLEET_TICK_MS);
        fleet_attend(control);
    }
}

void peers_free(struct control *control)
{
    for (struct link *link; (link = list_pop(&control->fleet.confirmations));)
        CONTAINER_OF(link, struct confirmation, link)
            ->done(control, CONTAINER_OF(link, struct confirmation, link), NULL);
    free_all(&control->fleet.peers);
}

struct control_task_wait {
    struct confirmation confirmation;
    struct control_task *control_task;
};

static void on_control_task_confirmed(struct control *control, struct confirmation *confirmation,
                                      json_t *nodes)
{
    struct control_task_wait *wait = CONTAINER_OF(confirmation, struct control_task_wait, confirmation);
    if (nodes)
        wait->control_task->run(control, wait->control_task);
    else
        control_task_finish(wait->control_task, STOPPING);
    workers_wake(control->workers);
    json_decref(nodes);
    free(wait);
}

void control_task_confirm(struct control *control, struct control_task *control_task,
                          void (*sequel)(struct control *, struct control_task *))
{
    if (!fleet_has_peers(&control->fleet)) {
        sequel(control, control_task);
        return;
    }
    struct control_task_wait *wait = malloc(sizeof *wait);
    if (!wait) {
        control_task_finish(control_task, OUT_OF_MEMORY);
        return;
    }
    *wait = (struct control_task_wait){ { .done = on_control_task_confirmed }, control_task };
    control_task->run = sequel;
    fleet_await(control, &wait->confirmation);
}
