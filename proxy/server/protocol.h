/*
 * What a restart's launcher says to the old server and to the new one. The launcher is of the old version, so
 * its side of the talk with the new one, and the descriptors that it passes, must never change.
 */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/hmac.h"
#include "keygate/os/file.h"

/* In the environment, it says that the program has the descriptors below. */
#define TAKEOVER_VARIABLE "KEYGATE_TAKEOVER"

enum { FD_LAUNCHER = 3, FD_RESTART_SOCKET, FD_HOME_LOCK, FD_ROSTER, FD_COUNT };

/* A message is one of these bytes, and its text. */
enum message_kind {
    MESSAGE_NONE = 0,       /* the channel has ended, or the time is up */
    MESSAGE_BEGIN = 'B',    /* to the old one, with its channel to the launcher */
    MESSAGE_LISTENER = 'L', /* old to new: a name, with the socket */
    MESSAGE_TERMS = 'T',    /* old to new, after the listeners: terms_of_overlap() */
    MESSAGE_WAITING = 'W',  /* from the new one: it cannot overlap. To the old one, with the new one's pid. */
    MESSAGE_READY = 'R',    /* from the new one: it serves. To the old one, with the new one's pid. */
    MESSAGE_GO = 'G',       /* to the new one, in answer to either: the old one has made way */
    MESSAGE_DONE = 'D',     /* the old one has retired; the new one is in charge */
    MESSAGE_ERROR = 'E',    /* why not */
};

struct message {
    enum message_kind kind;
    struct error text; /* ended by a NUL */
    int passed;        /* the receiver's to close, or -1 */
};

MUST_USE bool message_send(int channel, enum message_kind kind, const char *text, int passed);
/* `patience` is in milliseconds, or -1 for no limit. */
struct message message_receive(int channel, int patience);

struct terms {
    char text[2 * DIGEST_SIZE + 1];
};

/* Two processes can serve together if these are equal. `store_url` is NULL for a store in a file. */
struct terms terms_of_overlap(const char *store_url, const char *log_path);
