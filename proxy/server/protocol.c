#include "protocol.h"

#include "keygate/base/encoding.h"
#include "keygate/os/channel.h"
#include "keygate/store/store.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

bool message_send(int channel, enum message_kind kind, const char *text, int passed)
{
    char bytes[1 + sizeof(struct error)];
    snprintf(bytes, sizeof bytes, "%c%s", kind, text);
    return channel_send(channel, slice_of(bytes), passed);
}

struct message message_receive(int channel, int patience)
{
    struct message message = { .passed = -1 };
    struct buffer bytes = { 0 };
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ channel, POLLIN, 0 }, 1, patience)) > 0 &&
        channel_receive(channel, &bytes, &message.passed)) {
        struct slice text = slice_from(buffer_slice(&bytes), 1);
        message.kind = (enum message_kind)buffer_slice(&bytes).ptr[0];
        error_format(&message.text, "%.*s", SLICE_ARG(text));
    }
    buffer_free(&bytes);
    return message;
}

/* It is a digest, since the URL may have a password. */
struct terms terms_of_overlap(const char *store_url, const char *log_path)
{
    struct digest digest = { { (char)store_newest_format() } };
    struct terms terms = { "" };
    digest = hmac(&digest, "store", slice_of(store_url));
    digest = hmac(&digest, "log", slice_of(log_path));
    hex_encode(digest_slice(&digest), terms.text);
    return terms;
}
