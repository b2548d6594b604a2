/* Whose connection it is, and whether that sandbox has room for it. */
#include "client.h"

#include "keygate/base/encoding.h"
#include "keygate/os/clock.h"

enum {
    /* Connections past a sandbox's limit that still get TLS, so that the agent can read why it is refused. */
    COURTESY_CONNECTIONS = 64,
};
#define OVER_LIMIT \
    REFUSE(OVERLOADED, "this sandbox has reached its max_connections, or its share of keygate's descriptors")

void client_unseat(struct client *client)
{
    if (!client->caller.sandbox)
        return;
    load_remove_connection(&client->caller.sandbox->load);
    sandbox_release(client->caller.sandbox);
    client->caller.sandbox = NULL;
}

bool client_seat(struct client *client, struct sandbox *sandbox)
{
    struct gateway *gateway = client->caller.gateway;
    if (sandbox == client->caller.sandbox)
        return true;
    client_unseat(client);
    if (!sandbox) {
        list_append(&gateway->strangers, &client->stranger_link);
        stream_charge_to(client->stream, &gateway->strangers_account);
        stream_work_for(client->stream, gateway_share(gateway, NULL));
        return true;
    }
    unsigned limit = sandbox_connection_limit(gateway->state, sandbox);
    unsigned count = load_add_connection(&sandbox->load);
    sandbox_hold(sandbox);
    client->caller.sandbox = sandbox;
    client->over_limit = count > limit;
    client->over_limit |= account_is_low_on_sockets(&sandbox->account);
    if (count > limit + COURTESY_CONNECTIONS || account_is_out_of_sockets(&sandbox->account))
        return false; /* and it stays a stranger, to be turned out when those are too many */
    list_remove(&client->stranger_link);
    stream_charge_to(client->stream, &sandbox->account);
    stream_work_for(client->stream, gateway_share(gateway, sandbox));
    return true;
}

struct refusal client_lack_of_room(const struct client *client)
{
    const struct sandbox *sandbox = client->caller.sandbox;
    if (sandbox && log_share_is_overdrawn(&client->caller.gateway->state->log_space, &sandbox->log_share))
        return REFUSE(AUDIT_UNAVAILABLE,
                      "the audit log's disk is nearly full, and this sandbox has logged the most");
    return client->over_limit                                  ? OVER_LIMIT
           : sandbox && account_is_strained(&sandbox->account) ? TOO_MUCH_MEMORY
                                                               : NO_REFUSAL;
}

struct refusal client_log_in(struct client *client, struct slice login)
{
    if (client->is_jailed)
        return NO_REFUSAL;
    struct sandbox *sandbox =
        standing_identify(client->caller.gateway->state, login, &client->peer, clock_wall());
    if (!client_seat(client, sandbox))
        return OVER_LIMIT;
    if (sandbox)
        return NO_REFUSAL;
    return REFUSE(PROXY_AUTH_REQUIRED,
                  login.len > 0 ? "the proxy login is not that of any sandbox" : "it has no proxy login");
}

struct refusal client_log_in_by_header(struct client *client, struct fields fields, bool *offered)
{
    const struct field *field = fields_find(fields, SLICE("proxy-authorization"));
    struct slice value = field ? field->value : SLICE("");
    struct buffer login = { .sensitive = true };
    bool readable =
        !field || (slice_skip_nocase(&value, SLICE("basic ")) && base64_decode(slice_trim(value), &login));
    if (slice_equal(buffer_slice(&login), SLICE(":")))
        buffer_truncate(&login, 0);
    *offered = !readable || login.len > 0;
    struct refusal refusal = client_log_in(client, readable ? buffer_slice(&login) : SLICE("unreadable"));
    buffer_free(&login);
    return refusal;
}
