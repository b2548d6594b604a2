#include "keygate/http/client_hello.h"

enum {
    HELLO_MAX = 32 * 1024,
    FIRST_RECORD_TYPE = 0x14,
    LAST_RECORD_TYPE = 0x18,
    CLIENT_HELLO = 1,
    SERVER_NAME = 0
};

bool server_name_agrees(struct slice name, const struct host *target)
{
    struct host named;
    struct ip literal;
    if (ip_parse(name, &literal))
        return target->is_ip && ip_equal(&literal, &target->ip);
    return name.len == 0 || (host_parse(name, &named) && host_equal(&named, target));
}

/* Servers differ on which of several names counts, so all must agree. */
static enum hello check_names(struct slice extension, const struct host *target)
{
    struct slice names, name;
    uint64_t type;
    if (!slice_take_counted(&extension, 2, &names) || extension.len > 0)
        return HELLO_MALFORMED;
    while (names.len > 0) {
        if (!slice_take_number(&names, 1, &type) || !slice_take_counted(&names, 2, &name))
            return HELLO_MALFORMED;
        if (!slice_is_ascii(name) || !server_name_agrees(name, target))
            return HELLO_DISAGREES;
    }
    return HELLO_PASSES;
}

static enum hello check_hello(struct slice hello, const struct host *target)
{
    struct slice skipped, extensions = { 0 }, extension;
    if (!slice_take(&hello, 2 + 32, &skipped) || !slice_take_counted(&hello, 1, &skipped) ||
        !slice_take_counted(&hello, 2, &skipped) || !slice_take_counted(&hello, 1, &skipped) ||
        (hello.len > 0 && !slice_take_counted(&hello, 2, &extensions)) || hello.len > 0)
        return HELLO_MALFORMED;
    enum hello result = HELLO_PASSES;
    for (uint64_t type; result == HELLO_PASSES && extensions.len > 0;) {
        if (!slice_take_number(&extensions, 2, &type) || !slice_take_counted(&extensions, 2, &extension))
            return HELLO_MALFORMED;
        if (type == SERVER_NAME)
            result = check_names(extension, target);
    }
    return result;
}

/* A hello may be spread over any number of records. */
static enum hello check_records(struct slice bytes, const struct host *target, struct buffer *joined)
{
    for (;;) {
        struct slice message = buffer_slice(joined), hello, version, fragment;
        uint64_t type;
        if (slice_take_number(&message, 1, &type) && type != CLIENT_HELLO)
            return HELLO_MALFORMED;
        if (slice_take_counted(&message, 3, &hello))
            return check_hello(hello, target);
        if (slice_take_number(&bytes, 1, &type) && type != TLS_HANDSHAKE_RECORD)
            return HELLO_MALFORMED;
        if (!slice_take(&bytes, 2, &version) || !slice_take_counted(&bytes, 2, &fragment))
            return HELLO_NEEDS_MORE;
        buffer_add(joined, fragment);
    }
}

enum hello client_hello_check(struct slice bytes, const struct host *target)
{
    if (bytes.len == 0)
        return HELLO_NEEDS_MORE;
    /* Another kind of record could be a way to slip a hello past this check. */
    bool is_record = bytes.ptr[0] >= FIRST_RECORD_TYPE && bytes.ptr[0] <= LAST_RECORD_TYPE;
    if (is_record && bytes.len < 2)
        return HELLO_NEEDS_MORE;
    if (bytes.ptr[0] != TLS_HANDSHAKE_RECORD && (!is_record || bytes.ptr[1] != 3))
        return HELLO_PASSES;

    struct buffer joined = { 0 };
    enum hello result = check_records(slice_head(bytes, HELLO_MAX), target, &joined);
    bool given_up = joined.failed || (result == HELLO_NEEDS_MORE && bytes.len >= HELLO_MAX);
    buffer_free(&joined);
    return given_up ? HELLO_MALFORMED : result;
}
