/* Host names in their one canonical form, and the origins that they name. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/ip.h"

enum { HOST_SIZE = 254 };

struct host {
    char name[HOST_SIZE]; /* lower case, punycode, no final dot; an address has no brackets */
    bool is_ip;
    struct ip ip;
};

struct origin {
    struct host host;
    uint16_t port;
    bool tls;
};

/* A name, an IPv4 address, or an IPv6 address in brackets. Numeric forms such as 0x7f.1 are refused. */
MUST_USE bool host_parse(struct slice text, struct host *host);
/* Makes the host that names an address. */
void host_from_ip(const struct ip *ip, struct host *host);
bool host_equal(const struct host *a, const struct host *b);

/* Splits HOST or HOST:PORT without judging the host. `*port` is 0 where none is written. */
MUST_USE bool authority_split(struct slice text, struct slice *host, uint16_t *port);
/* Takes "http://" or "https://" from the front. */
MUST_USE bool scheme_take(struct slice *rest, bool *tls);

static inline uint16_t scheme_port(bool tls)
{
    return tls ? 443 : 80;
}

static inline const char *scheme_name(bool tls)
{
    return tls ? "https" : "http";
}

/* HOST or HOST:PORT, where the scheme gives the missing port. */
MUST_USE bool origin_parse(struct slice authority, bool tls, struct origin *origin);
bool origin_equal(const struct origin *a, const struct origin *b);
/* Appends HOST, with :PORT unless that is the scheme's default. */
void origin_write_authority(const struct origin *origin, struct buffer *out);
/* Appends SCHEME://HOST, with :PORT unless that is the scheme's default. */
void origin_write(const struct origin *origin, struct buffer *out);
