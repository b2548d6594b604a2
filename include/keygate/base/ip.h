/* IP addresses, ranges and socket addresses as plain values. */
#pragma once

#include "keygate/base/slice.h"

/* IPv4 is held as ::ffff:a.b.c.d, so an address has one form however it was written. */
struct ip {
    uint8_t bytes[16];
};

struct cidr {
    struct ip ip;
    uint8_t bits; /* of all 128 */
};

struct endpoint {
    struct ip ip;
    uint16_t port;
};

struct ip_text {
    char text[64];
};

/* An IPv4 address from its four bytes, in network order. */
struct ip ip_from_v4(const void *four_bytes);
/* Whether the address is IPv4. */
bool ip_is_v4(const struct ip *ip);
bool ip_equal(const struct ip *a, const struct ip *b);
/* The address with all but the first `bits` of its 128 bits cleared. */
struct ip ip_prefix(struct ip ip, unsigned bits);
/* Whether the address is 0.0.0.0 or ::. */
bool ip_is_unspecified(const struct ip *ip);
/* Whether the address is in 127.0.0.0/8, or is ::1. */
bool ip_is_loopback(const struct ip *ip);
/* False for anything not routed on the internet, also when wrapped in an IPv6 transition address. */
bool ip_is_public(const struct ip *ip);

/* Four decimal parts with no leading zeros, or IPv6 with no brackets and no zone. */
MUST_USE bool ip_parse(struct slice text, struct ip *ip);
/* ADDRESS/BITS with no bit set past the prefix, or one address. */
MUST_USE bool cidr_parse(struct slice text, struct cidr *cidr);
/* ADDRESS, ADDRESS:PORT or [ADDRESS]:PORT. Where no port is written, `endpoint->port` is left alone. */
MUST_USE bool endpoint_parse(struct slice text, struct endpoint *endpoint);

/* Whether the address is in the range. An IPv6 range such as ::/0 holds no IPv4 address. */
bool cidr_contains(const struct cidr *cidr, const struct ip *ip);
/* Whether some address is in both ranges. */
bool cidr_overlaps(const struct cidr *a, const struct cidr *b);
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);

/* The address as text, with no brackets. */
struct ip_text ip_format(const struct ip *ip);
/* The range as text that cidr_parse() reads. */
struct ip_text cidr_format(const struct cidr *cidr);
/* ADDRESS:PORT, with brackets around an IPv6 address. */
struct ip_text endpoint_format(const struct endpoint *endpoint);
