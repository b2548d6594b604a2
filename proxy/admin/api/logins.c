/* secret login */
#include "handlers.h"

#include "keygate/control/logins.h"

#include <stdio.h>

/* RFC 8252, section 7.3. Only the port is the caller's to choose, so a code can go nowhere but to loopback.
 */
bool handle_secret_login(struct call *call)
{
    struct login_order order = { .client_secret = input_bytes(call, "value"), .expires = EXPIRY_UNCHANGED };
    char redirect_uri[sizeof "http://127.0.0.1:65535" LOGIN_CALLBACK];
    uint64_t port;
    json_t *id;
    if (input_text(call, "port")) {
        if (!slice_to_number(input_bytes(call, "port"), UINT16_MAX, &port) || port == 0)
            return CHANGE_FAIL(&call->change, CHANGE_INVALID, "the port must be from 1 to 65535");
        snprintf(redirect_uri, sizeof redirect_uri, "http://127.0.0.1:%hu" LOGIN_CALLBACK,
                 (unsigned short)port);
        order.redirect_uri = redirect_uri;
    }
    if (!input_secret(call, &order.secret) || !scope_check_new_key(call) || !require_policy(call) ||
        !input_expiry(call, &order.expires) || !login_begin(call->control, &call->change, &order, &id))
        return false;
    output(call, "login", id);
    return true;
}

bool handle_secret_login_poll(struct call *call)
{
    const char *id = input_text(call, "login");
    struct secret_id secret;
    if (!input_secret(call, &secret))
        return false;
    json_t *view = login_advance(call->control, &call->change, secret_label(secret.name, secret.owner).text,
                                 id ? id : "", input_bytes(call, "code"));
    if (view && slice_equal(slice_at(view, "state"), SLICE("done")))
        output(call, "secret", view_secret(call, secret_of(call)));
    return view && json_object_update_new(call->output, view) == 0;
}
