#include "routes.h"

static const struct route_entry routes[] = {
    { "GET", "/v1/status", handle_status, ANY_ROLE, "" },
    { "POST", "/v1/reload", handle_reload, 0, "!force" },
    { "POST", "/v1/pause", handle_pause, CHANGES, "sandbox credential !all" },
    { "POST", "/v1/resume", handle_resume, CHANGES, "sandbox credential !all" },
    { "POST", "/v1/identify", handle_identify, CHANGES, "value !revoke" },
    { "POST", "/v1/ca/rotate", handle_ca_rotate, CHANGES, "overlap" },
    { "POST", "/v1/master-key/rotate", handle_master_key_rotate, LOCAL | CHANGES, "overlap value" },
    { "POST", "/v1/owners/{}/revoke", handle_owner_revoke, ISSUER | CHANGES, "!bar" },
    { "GET", "/v1/bars", handle_bar_list, VIEWER, "" },
    { "POST", "/v1/bars/{}/lift", handle_bar_lift, CHANGES, "" },

    { "GET", "/v1/secrets", handle_secret_list, VIEWER | ISSUER | DEVELOPER, "" },
    { "POST", "/v1/secrets", handle_secret_add, ISSUER | DEVELOPER | CHANGES, "name owner value expires" },
    { "POST", "/v1/secrets/{}/rotate", handle_secret_rotate, ISSUER | DEVELOPER | CHANGES,
      "owner value expires !cut" },
    { "POST", "/v1/secrets/{}/revoke", handle_secret_revoke, ISSUER | DEVELOPER | CHANGES, "owner" },
    { "POST", "/v1/secrets/{}/login", handle_secret_login, ISSUER | DEVELOPER, "owner value port expires" },
    { "POST", "/v1/secrets/{}/login/poll", handle_secret_login_poll, ISSUER | DEVELOPER | CHANGES,
      "owner login code" },
    { "GET", "/v1/credentials/{}", handle_credential_show, VIEWER, "" },
    { "POST", "/v1/credentials/{}", handle_credential_show, VIEWER | ISSUER | DEVELOPER, "owner" },
    { "POST", "/v1/secrets/find", handle_secret_find, LOCAL, "value sandbox otherwise" },
    { "POST", "/v1/secrets/import", handle_secret_import, LOCAL | CHANGES, "[keys owner expires" },
    { "POST", "/v1/fetch", handle_fetch, LOCAL, "method url" },

    { "POST", "/v1/run/folders", handle_run_folders, LOCAL, "" },
    { "POST", "/v1/run/begin", handle_run_begin, LOCAL | CHANGES,
      "name profile owner [set [budget ttl ceiling proxy_host ca_dir !jailed !has_history background" },
    { "POST", "/v1/run/rejoin", handle_run_rejoin, LOCAL | CHANGES,
      "name id profile ceiling [set [budget background" },
    { "POST", "/v1/run/listen", handle_run_listen, LOCAL, "[forward [publish meeting" },
    { "POST", "/v1/run/watch", handle_run_watch, LOCAL, "" },
    { "POST", "/v1/run/end", handle_run_end, LOCAL, "" },
    { "POST", "/v1/runs", handle_remote_run_begin, DEVELOPER | CHANGES,
      "name profile owner [set [budget ttl ceiling proxy_host ca_dir !has_history" },
    { "POST", "/v1/runs/renew", handle_remote_run_renew, DEVELOPER, "login" },
    { "POST", "/v1/link/connect", handle_link_connect, ANY_ROLE | NO_TOKEN_NEEDED, "login background" },
    { "POST", "/v1/link/status", handle_link_status, ANY_ROLE | NO_TOKEN_NEEDED, "login" },
    { "POST", "/v1/link/end", handle_link_end, ANY_ROLE | NO_TOKEN_NEEDED, "login" },

    { "GET", "/v1/sandboxes", handle_sandbox_list, VIEWER | ISSUER | DEVELOPER, "" },
    { "POST", "/v1/sandboxes", handle_sandbox_create, ISSUER | DEVELOPER | CHANGES,
      "name profile owner [set [budget ttl ceiling from proxy_host ca_dir" },
    { "POST", "/v1/sandboxes/{}/env", handle_sandbox_env, ISSUER | DEVELOPER, "proxy_host ca_dir" },
    { "POST", "/v1/sandboxes/{}/renew", handle_sandbox_renew, ISSUER | DEVELOPER | CHANGES, "ttl" },
    { "GET", "/v1/sandboxes/{}/budget", handle_budget_show, VIEWER | ISSUER | DEVELOPER, "" },
    { "POST", "/v1/sandboxes/{}/budget", handle_budget_set, CHANGES, "amount" },
    { "POST", "/v1/sandboxes/{}/revoke", handle_sandbox_revoke, ISSUER | DEVELOPER | CHANGES, "credential" },
    { "POST", "/v1/sandboxes/{}/explain", handle_sandbox_explain, VIEWER | ISSUER | DEVELOPER,
      "method url address body [headers [push" },
    { "POST", "/v1/sandboxes/{}/har", handle_sandbox_har, 0, "after" },

    { "GET", "/v1/pending", handle_pending_list, VIEWER | APPROVER | DEVELOPER, "" },
    { "GET", "/v1/pending/{}", handle_pending_show, VIEWER | APPROVER | DEVELOPER, "" },
    { "POST", "/v1/pending/{}/body", handle_pending_body, VIEWER | APPROVER | DEVELOPER, "" },
    { "POST", "/v1/pending/{}/approve", handle_pending_approve, APPROVER | DEVELOPER | CHANGES,
      "body for uses" },
    { "POST", "/v1/pending/{}/reject", handle_pending_reject, APPROVER | DEVELOPER | CHANGES, "reason" },
    { "GET", "/v1/grants", handle_grant_list, VIEWER | APPROVER | DEVELOPER, "" },
    { "POST", "/v1/grants/{}/revoke", handle_grant_revoke, APPROVER | DEVELOPER | CHANGES, "" },

    /* A token makes no token and no login, which would outlive its revocation. */
    { "GET", "/v1/tokens", handle_token_list, VIEWER, "" },
    { "POST", "/v1/tokens", handle_token_create, LOCAL | CHANGES,
      "name ttl role owner [profile [set !self_approve" },
    { "POST", "/v1/tokens/{}/revoke", handle_token_revoke, CHANGES, "" },
    { "POST", "/v1/console", handle_console, LOCAL, "" },
    { "POST", "/v1/login", handle_login, ANY_ROLE | NO_TOKEN_NEEDED, "code" },
    { "GET", "/v1/whoami", handle_whoami, ANY_ROLE, "" },
    { "POST", "/v1/logout", handle_logout, ANY_ROLE, "" },
    { "POST", "/v1/traffic", handle_traffic, VIEWER,
      "after sandbox owner credential key_version decision event q" },
    { "POST", "/v1/traffic/search", handle_traffic_search, VIEWER | SEARCHES,
      "before sandbox owner credential key_version decision event q" },
    { "GET", "/v1/usage", handle_usage, VIEWER, "" },
    { "GET", "/v1/pulse", handle_pulse, VIEWER, "" },
};

static bool route_matches(const struct route_entry *route, const struct admin_call *request,
                          char name[NAME_SIZE])
{
    struct slice pattern = slice_of(route->path), path = slice_of(request->path);
    while (pattern.len > 0 && path.len > 0) {
        struct slice wanted = slice_next(&pattern, '/'), segment = slice_next(&path, '/');
        if (slice_equal(wanted, SLICE("{}"))
                ? !name_is_valid(segment) || !slice_to_string(segment, name, NAME_SIZE)
                : !slice_equal(wanted, segment))
            return false;
    }
    return pattern.len == path.len && strcmp(route->method, request->method) == 0;
}

static bool check_requester(struct call *call, const struct route_entry *route)
{
    const struct requester *requester = call->requester;
    enum role role = role_of(call);
    if (requester->is_remote &&
        (requester->token ? route->traits & LOCAL : !(route->traits & NO_TOKEN_NEEDED)))
        return CALL_FAIL(call, 403, "this call is not taken over TCP; use the keygate command on the server");
    return role == ROLE_ADMIN || (route->traits & (1U << role)) ||
           CALL_FAIL(call, 403, "this token's role is %s, which may not make this call", role_names[role]);
}

static bool takes_input(const struct route_entry *route, const char *key, const json_t *value)
{
    for (struct slice inputs = slice_of(route->inputs); inputs.len > 0;) {
        struct slice input = slice_next(&inputs, ' ');
        bool fits = slice_skip(&input, SLICE("!"))   ? json_is_boolean(value)
                    : slice_skip(&input, SLICE("[")) ? json_is_array(value)
                                                     : json_is_string(value);
        if (slice_equal(input, slice_of(key)))
            return fits;
    }
    return false;
}

/* A server that ignored an input from a newer command could grant more than was asked. */
static bool check_inputs(struct call *call, const struct route_entry *route)
{
    for (void *each = json_object_iter(call->input); each; each = json_object_iter_next(call->input, each)) {
        if (!takes_input(route, json_object_iter_key(each), json_object_iter_value(each)))
            return CHANGE_FAIL(&call->change, CHANGE_INVALID,
                               "'%s' is unknown to this server, or of the wrong type",
                               json_object_iter_key(each));
    }
    return true;
}

bool route_find(struct call *call, const struct admin_call *request, const struct route_entry **route)
{
    for (*route = routes; *route < routes + COUNT_OF(routes); ++*route) {
        if (route_matches(*route, request, call->name))
            return check_requester(call, *route) && check_inputs(call, *route);
    }
    return CHANGE_FAIL(&call->change, CHANGE_NOT_FOUND,
                       "the admin API has no such route; is the server older?");
}
