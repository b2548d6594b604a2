/* Getting a person's tokens from their company's provider. */
#pragma once

#include "keygate/admin/saved_login.h"

struct login_request {
    const struct remote *server;
    const json_t *offer; /* what the server says of the issuer */
    bool by_device;
    uint16_t port; /* for the redirect; 0 for any */
};

/* Asks the person to log in, and waits for them. Gives the login to save, or NULL. */
MUST_USE json_t *login_flow_run(const struct login_request *request, struct error *error);
