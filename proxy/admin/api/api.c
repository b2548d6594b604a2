#include "routes.h"
#include "traffic_search.h"

#include "keygate/admin/remote.h"
#include "keygate/base/shortage.h"
#include "keygate/base/wipe.h"
#include "keygate/os/clock.h"

#include <event2/event.h>

/* Another node may have revoked the token, or given its name to a new one, before the lock was had. */
static bool check_token(struct call *call, const struct digest *as_shown)
{
    const struct token *token = call->requester->token;
    if (token && !(token_is_live(token, call->now) &&
                   slice_equal(digest_slice(as_shown), digest_slice(&token->record.fingerprint))))
        return CALL_FAIL(call, 401, "this token has just been revoked");
    const char *refusal = token && token->identity.owner[0]
                              ? revoked_owners_refuse(&call->control->revoked_owners, token->identity.owner,
                                                      token->identity.logged_in)
                              : NULL;
    if (refusal)
        return CALL_FAIL(call, 401, IDENTITY_REFUSED "%s", refusal);
    return !token || state_has_lease(call->state) ||
           CALL_FAIL(
               call, 503,
               "this node has lost touch with the store, and takes no token until it has caught up; try another");
}

/* Streams that old processes have cut since the last command, as for a quarantine, are not this one's. */
static void start_counting_cuts(const struct call *call, const struct route_entry *route)
{
    bool may_cut = (route->traits & CHANGES) || route->handle == handle_reload;
    if (may_cut && call->control->fleet.confirmations.count == 0)
        roster_shared()->streams_cut = 0;
}

static bool run_handler(struct call *call, const struct route_entry *route)
{
    const struct token *token = call->requester->token;
    struct digest as_shown = token ? token->record.fingerprint : (struct digest){ { 0 } };
    if (route->traits & CHANGES)
        fleet_lock(call->control);
    start_counting_cuts(call, route);
    timekeeping_check(call->control);
    call->now = clock_wall();
    bool ok = check_token(call, &as_shown) && route->handle(call);
    if (route->traits & CHANGES)
        fleet_unlock(call->control);
    return ok;
}

/* Runs the handler of the request's route, which fills the call's output. Returns the route, or NULL if the
 * call was refused or failed. */
static const struct route_entry *run_call(struct call *call, const struct admin_call *request)
{
    const struct route_entry *route;
    call->output = json_object();
    bool ok = route_find(call, request, &route) && run_handler(call, route);
    if (!ok)
        output(call, "error", view_text(slice_of(call->change.error.text)));
    if (call->change.warning.text[0])
        output(call, "warning", view_text(slice_of(call->change.warning.text)));
    tokens_free(&call->stored_tokens);
    buffer_free(&call->values);
    return ok ? route : NULL;
}

static struct admin_reply handle_for(struct control *control, const struct admin_call *request,
                                     const struct requester *requester)
{
    static const int statuses[] = {
        [CHANGE_DONE] = 200,    [CHANGE_INVALID] = 400, [CHANGE_NOT_FOUND] = 404,
        [CHANGE_REFUSED] = 409, [CHANGE_FAILED] = 500,
    };
    struct call call = {
        .control = control,
        .state = &control->state,
        .input = request->input,
        .run = request->run,
        .change.actor = requester->actor,
        .requester = requester,
    };
    const struct route_entry *route;
    if (!HAD_MEMORY_FOR(route = run_call(&call, request))) {
        json_decref(call.output); /* a reply with a part missing could mislead */
        return admin_refusal(500,
                             "the server ran out of memory; if this was a change, it may have been made");
    }
    bool is_search = route && (route->traits & SEARCHES);
    bool is_shared_change = route && (route->traits & CHANGES) && fleet_has_peers(&control->fleet);
    is_shared_change |= route && route->handle == handle_reload && control->fleet.overlap.is_on;
    struct admin_reply reply = { call.status ? call.status : statuses[call.change.result], call.output,
                                 is_shared_change, is_search, call.joined };
    sandbox_hold(call.joined);
    if (is_search && !requester->web) {
        atomic_bool is_unwanted = false;
        reply = traffic_search(control->log_path.text, call.output, &is_unwanted);
        json_decref(call.output);
    }
    return reply;
}

static void on_confirmed(struct control *control, struct confirmation *confirmation, json_t *nodes)
{
    struct admin_wait *wait = CONTAINER_OF(confirmation, struct admin_wait, confirmation);
    json_t *cut = json_object_get(wait->reply.body, "streams_cut");
    json_integer_set(cut,
                     json_integer_value(cut) + (json_int_t)atomic_exchange(&roster_shared()->streams_cut, 0));
    if (nodes && !control->fleet.is_shared) {
        json_decref(nodes);
    } else if (json_object_set_new(wait->reply.body, "nodes", nodes) != 0) {
        json_decref(wait->reply.body);
        wait->reply = admin_refusal(
            503, "the change is stored, but not every node has confirmed it; repeat this command");
    }
    if (wait->ready)
        wait->ready(wait);
}

void admin_confirm(struct control *control, struct admin_wait *wait)
{
    wait->confirmation.done = on_confirmed;
    fleet_await(control, &wait->confirmation);
}

struct admin_reply admin_refusal(int status, const char *why)
{
    return (struct admin_reply){ .status = status, .body = json_pack("{ss}", "error", why) };
}

struct admin_reply admin_handle(struct control *control, const struct admin_call *request, const char *actor)
{
    return handle_for(control, request, &(struct requester){ .actor = actor });
}

struct admin_reply admin_handle_text(struct control *control, const char *method, const char *path,
                                     struct slice body, const struct requester *requester)
{
    const size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    json_t *input = NULL;
    if (body.len > 0 && !HAD_MEMORY_FOR(input = view_parse(body, flags, NULL)))
        return admin_refusal(503, "the server is out of memory");
    struct admin_reply reply =
        body.len > 0 && !json_is_object(input)
            ? admin_refusal(400, "the body is not a JSON object")
            : handle_for(control, &(struct admin_call){ method, path, input, NULL }, requester);
    json_decref(input);
    return reply;
}

void admin_wipe_library_memory(void)
{
    json_set_alloc_funcs(view_allocate, wiping_free);
    event_set_mem_functions(malloc, wiping_realloc, wiping_free);
}
