/* The ports that a run shares with the host's loopback. A connection to one is a tunnel to one of these two
 * names. */
#pragma once

#include "keygate/base/error.h"
#include "keygate/http/host.h"

#define FORWARD_HOST "host.keygate.internal"
#define PUBLISH_HOST "jail.keygate.internal"

enum { PORTS_MAX = 32 };

struct ports {
    uint16_t items[PORTS_MAX];
    size_t count;
};

struct run_ports {
    struct ports forward, publish;
    uint16_t meeting; /* where `keygate run` takes the connections of published ports into the jail */
};

/* One that it has already is no error. */
MUST_USE bool ports_add(struct ports *ports, struct slice text, struct error *error);
bool ports_have(const struct ports *ports, uint16_t port);

/* The port of the host's loopback at which a tunnel to this origin ends; 0 if the run has no such port. */
uint16_t ports_destination(const struct run_ports *ports, const struct origin *origin);
