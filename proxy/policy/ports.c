#include "keygate/policy/ports.h"

bool ports_add(struct ports *ports, struct slice text, struct error *error)
{
    uint64_t port;
    if (!slice_to_number(text, UINT16_MAX, &port) || port == 0)
        return FAIL(error, "'%.*s' is not a port; give a number from 1 to 65535", SLICE_ARG(text));
    if (ports_have(ports, (uint16_t)port))
        return true;
    if (ports->count == PORTS_MAX)
        return FAIL(error, "at most %d ports can be given", PORTS_MAX);
    ports->items[ports->count++] = (uint16_t)port;
    return true;
}

bool ports_have(const struct ports *ports, uint16_t port)
{
    for (size_t i = 0; i < ports->count; i++) {
        if (ports->items[i] == port)
            return true;
    }
    return false;
}

uint16_t ports_destination(const struct run_ports *ports, const struct origin *origin)
{
    if (ports_have(&ports->forward, origin->port) && strcmp(origin->host.name, FORWARD_HOST) == 0)
        return origin->port;
    return ports_have(&ports->publish, origin->port) && strcmp(origin->host.name, PUBLISH_HOST) == 0
               ? ports->meeting
               : 0;
}
