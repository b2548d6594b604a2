#include "certificate.h"

#include "exchange_internal.h"

#include "keygate/os/clock.h"

static const struct client_certificate *in_force(const struct state *state, const struct sandbox *sandbox,
                                                 const char *credential, millis now)
{
    struct stored_secret *secret;
    if (standing_of_credential(state, sandbox, credential, now, &secret).code)
        return NULL;
    return fetcher_can_send(&secret->fetcher, now) ? secret->fetcher.parts.certificate : NULL;
}

const struct client_certificate *certificate_for(const struct exchange *exchange, millis now)
{
    const char *credential = swap_certificate(&exchange->plan.swap);
    return credential ? in_force(exchange->gateway->state, exchange->sandbox, credential, now) : NULL;
}

bool certificate_fits_connection(const struct exchange *exchange, millis now)
{
    if (!exchange->plan.swap.presents_certificate)
        return exchange->connection.certificate_id == 0;
    const struct client_certificate *certificate = certificate_for(exchange, now);
    return certificate && certificate->id == exchange->connection.certificate_id;
}

bool certificate_has_lapsed(const struct pool_key *key, void *gateway)
{
    const struct state *state = ((const struct gateway *)gateway)->state;
    if (key->certificate_id == 0)
        return false;
    millis now = clock_wall();
    const struct sandbox *sandbox = state_sandbox_by_id(state, key->sandbox_id);
    if (!sandbox || standing_of_sandbox(state, sandbox, now).code)
        return true;
    const struct client_certificate *certificate = in_force(state, sandbox, key->credential, now);
    return !certificate || certificate->id != key->certificate_id;
}
