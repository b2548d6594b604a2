#include "keygate/http/socks.h"

enum { LOGIN_VERSION = 1, CONNECT = 1, ADDRESS_V4 = 1, ADDRESS_NAME = 3, ADDRESS_V6 = 4 };

static enum parsed finish(struct slice *input, struct slice rest, bool whole, char version)
{
    if (input->len > 0 && input->ptr[0] != version)
        return PARSED_MALFORMED;
    if (whole)
        *input = rest;
    return whole ? PARSED_DONE : PARSED_NEEDS_MORE;
}

enum parsed socks_take_greeting(struct slice *input, struct slice *methods)
{
    struct slice rest = slice_from(*input, 1);
    bool whole = slice_take_counted(&rest, 1, methods);
    return finish(input, rest, whole, SOCKS_VERSION);
}

enum parsed socks_take_login(struct slice *input, struct slice *user, struct slice *password)
{
    struct slice rest = slice_from(*input, 1);
    bool whole = slice_take_counted(&rest, 1, user) && slice_take_counted(&rest, 1, password);
    return finish(input, rest, whole, LOGIN_VERSION);
}

static bool read_host(uint64_t type, struct slice address, struct host *host)
{
    struct ip ip;
    if (type == ADDRESS_V4)
        ip = ip_from_v4(address.ptr);
    else if (type == ADDRESS_V6)
        memcpy(ip.bytes, address.ptr, sizeof ip.bytes);
    else if (!ip_parse(address, &ip)) /* an IPv6 address given as a name has no brackets */
        return host_parse(address, host);
    host_from_ip(&ip, host);
    return true;
}

enum parsed socks_take_request(struct slice *input, struct socks_request *request)
{
    struct slice rest = slice_from(*input, 1), address;
    uint64_t command, reserved, type = ADDRESS_NAME, port;
    bool whole = slice_take_number(&rest, 1, &command) && slice_take_number(&rest, 1, &reserved) &&
                 slice_take_number(&rest, 1, &type) &&
                 (type == ADDRESS_NAME ? slice_take_counted(&rest, 1, &address)
                                       : slice_take(&rest, type == ADDRESS_V4 ? 4 : 16, &address)) &&
                 slice_take_number(&rest, 2, &port);
    if (type != ADDRESS_V4 && type != ADDRESS_NAME && type != ADDRESS_V6)
        return PARSED_MALFORMED;
    if (whole) {
        *request = (struct socks_request){ .connects = command == CONNECT };
        request->target.port = read_host(type, address, &request->target.host) ? (uint16_t)port : 0;
    }
    return finish(input, rest, whole, SOCKS_VERSION);
}

void socks_write_method(enum socks_method method, struct buffer *out)
{
    buffer_add_byte(out, SOCKS_VERSION);
    buffer_add_byte(out, (char)method);
}

void socks_write_login_result(bool accepted, struct buffer *out)
{
    buffer_add_byte(out, LOGIN_VERSION);
    buffer_add_byte(out, accepted ? 0 : 1);
}

/* The bound address is 0.0.0.0:0: a sandbox has no use for keygate's. */
void socks_write_reply(enum socks_reply reply, struct buffer *out)
{
    buffer_add_byte(out, SOCKS_VERSION);
    buffer_add_byte(out, (char)reply);
    buffer_add(out, SLICE("\0\1\0\0\0\0\0\0"));
}
