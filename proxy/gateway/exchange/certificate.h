/* Which client certificate an exchange presents, and whether a connection that presented one may live on. */
#pragma once

#include "steps.h"

#include "keygate/keys/client_certificate.h"
#include "keygate/net/pool.h"

/* The one that is now in force for the exchange. NULL if its plan has none, or if that one cannot be sent. */
const struct client_certificate *certificate_for(const struct exchange *exchange, millis now);
/* Whether its connection, or its dial, presents just what its plan now calls for, which may be nothing. */
bool certificate_fits_connection(const struct exchange *exchange, millis now);
/* For pool_evict_if(), with the gateway as context: whether its sandbox may no longer use its certificate. */
bool certificate_has_lapsed(const struct pool_key *key, void *gateway);
