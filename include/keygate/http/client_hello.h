/* What the first bytes of a tunnel say about where they are going (RFC 8446, section 4.1.2; RFC 6066). */
#pragma once

#include "keygate/http/host.h"

enum { TLS_HANDSHAKE_RECORD = 0x16 };

enum hello {
    HELLO_NEEDS_MORE,
    HELLO_PASSES,    /* it is not TLS, or names no host, or names this one */
    HELLO_DISAGREES, /* it names another host */
    HELLO_MALFORMED, /* it is TLS, but not one plain ClientHello of at most 32 KiB */
};

/* Judges the bytes that a client has sent so far into a tunnel to `target`. */
MUST_USE enum hello client_hello_check(struct slice bytes, const struct host *target);

/* An empty name agrees with any target, since clients send none for an address. */
bool server_name_agrees(struct slice name, const struct host *target);
