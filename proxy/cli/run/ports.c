#include "ports.h"
#include "cli/ask.h"

#include "keygate/admin/views.h"
#include "keygate/base/units.h"
#include "keygate/jail/jail.h"

bool run_read_ports(const struct invocation *invocation, struct run_ports *ports, struct error *error)
{
    json_t *given = json_pack("{so so}", "forward", option_values(invocation, "forward"), "publish",
                              option_values(invocation, "publish"));
    bool ok = run_add_ports(given, ports, error);
    json_decref(given);
    return ok;
}

bool run_add_ports(const json_t *sandbox, struct run_ports *ports, struct error *error)
{
    if (!ports_from_view(json_object_get(sandbox, "forward"), &ports->forward, error) ||
        !ports_from_view(json_object_get(sandbox, "publish"), &ports->publish, error))
        return false;
    for (size_t i = 0; i < ports->forward.count; i++) {
        if (ports_have(&ports->publish, ports->forward.items[i]))
            return FAIL(error, "port %u cannot be both forwarded and published", ports->forward.items[i]);
    }
    return !(ports_have(&ports->forward, JAIL_PROXY_PORT) || ports_have(&ports->publish, JAIL_PROXY_PORT)) ||
           FAIL(error, "port %d is keygate's own in the jail", JAIL_PROXY_PORT);
}

json_t *run_view_ports(const struct run_ports *ports)
{
    return json_pack("{so so so}", "forward", view_ports(&ports->forward), "publish",
                     view_ports(&ports->publish), "meeting", json_sprintf("%u", ports->meeting));
}

bool run_read_limits(const struct invocation *invocation, struct resources *limits, struct error *error)
{
    enum { PROCESSES_MIN = 2 };
    const char *memory = option_value(invocation, "memory"),
               *processes = option_value(invocation, "processes");
    *limits = resources_by_default();
    if (memory && (!size_parse(slice_of(memory), &limits->memory) || limits->memory == 0))
        return FAIL(error, "--memory takes a size, such as 8g");
    return !processes ||
           (slice_to_number(slice_of(processes), INT32_MAX, &limits->processes) &&
            limits->processes >= PROCESSES_MIN) ||
           FAIL(error, "--processes takes a number, of at least %d", PROCESSES_MIN);
}
