/*
 * Follows a body of messages that each start with their length, so that none has its end held back. If the
 * body proves not to be in the format that its type names, no more ends are found.
 */
#pragma once

#include "keygate/http/message.h"

enum { MESSAGE_HEADER_MAX = 5 };

struct message_ends {
    const struct message_format *format; /* NULL if there is none to follow */
    char header[MESSAGE_HEADER_MAX];     /* of the next message, as far as it has come */
    size_t header_len;
    uint64_t left; /* of the message, after its header */
};

/* For a response with these fields. */
struct message_ends message_ends_start(struct fields fields);
/* Takes the next piece. Gives how many of its bytes follow the last end in it, or SIZE_MAX if it has none. */
size_t message_ends_pass(struct message_ends *ends, struct slice bytes);
