/*
 * The network for clients that ignore the proxy variables, and for ports. A process beside the jail shares
 * its network and nothing else. It answers each name with a stand-in address, and turns a connection to that
 * address into a CONNECT for the name at the jail's proxy port. So it can do nothing that the command could
 * not do itself, except let a published port's connections in.
 */
#pragma once

#include "keygate/base/arena.h"
#include "keygate/base/buffer.h"
#include "keygate/base/error.h"
#include "keygate/policy/ports.h"

#include <sys/types.h>

/*
 * The whole /16 is the jail's loopback, so nothing sent there leaves. It is not a private range, which tools
 * that guard against forged requests would refuse.
 */
#define RELAY_OWN_ADDRESS "11.75.0.1"
enum { RELAY_OWN_NUMBER = 0x0b4b0001, RELAY_NAMES_MAX = 0xfff0 };

struct relay {
    struct run_ports ports;
    struct strings
        other_ports; /* NAME:PORT, where NAME may start with `*`: what rules allow besides 80 and 443 */
    int published[PORTS_MAX]; /* listeners on the host's loopback */
    int meeting;              /* a listener there, to which the server brings their connections back */
    pid_t pid;                /* 0 if there is none */
};

/* Listens on the ports to publish, and fills in the meeting port. */
MUST_USE bool relay_open_ports(struct relay *relay, struct error *error);
/* Starts the relay's process in `network`, the jail's namespace. */
MUST_USE bool relay_start(struct relay *relay, int network, struct error *error);
/* Ends the relay's process, if there is one. */
void relay_stop(struct relay *relay);

/* relay_dns.c */
/* Gives the address for a name, or 0 if there is none. */
typedef uint32_t relay_resolver(void *context, const char *name);
/* Writes the reply to a DNS query, or nothing if the message is no question. */
void relay_answer(struct slice query, relay_resolver *resolve, void *context, struct buffer *reply);

/* relay_stream.c. Each takes over the connection. */
struct event_base;
/*
 * Takes over the connection, and joins it to a CONNECT for `target`, through which `opening` is sent first.
 */
void relay_to_proxy(struct event_base *base, int connection, const char *target, struct slice opening);
/*
 * Takes over a connection that must start with `password` and a port, and joins it to that port of the jail's
 * loopback.
 */
void relay_to_jail(struct event_base *base, int connection, struct slice password);
