/* A push over git's smart HTTP (gitprotocol-http, gitprotocol-pack): its commands, and refusing them. */
#pragma once

#include "keygate/inspect/inspection.h"

/* Whether the path ends in /git-receive-pack. */
bool git_path_is_push(struct slice path);
/* Whether the Content-Type is that of a push. */
bool git_type_is_push(const struct request *request);
/* Whether the User-Agent is git's. */
bool git_is_client(const struct request *request);
/*
 * Whether this is git's first request, for /info/refs. git prints an error in answer to it only if that is
 * plain text.
 */
bool git_asks_for_refs(const struct request *request);

/*
 * Lists the refs of a push, for inspection_operations(). It needs only the commands, which come before the
 * pack.
 */
MUST_USE struct obstacle git_read_push(struct inspection *inspection, struct operations *operations);

struct git_command {
    enum git_change { GIT_CREATES, GIT_UPDATES, GIT_DELETES, GIT_CHANGES } change;
    struct slice old, new, ref;
};

/*
 * Takes the next command of a body that git_read_push() accepted. False at the flush that ends the commands.
 */
MUST_USE bool git_take_command(struct slice *rest, struct git_command *command);

/*
 * Writes the answer by which git shows `reason` beside each ref, and `detail` above them. False if the client
 * would not read one. With no reason, the push seems to succeed.
 */
MUST_USE bool git_write_report(const struct inspection *inspection, struct slice reason, struct slice detail,
                               struct buffer *out);

/* Adds one command of a made-up push. As in a refspec, :REF deletes. */
void git_write_command(struct slice refspec, struct buffer *out);
/* Ends the commands of a made-up push. */
void git_write_flush(struct buffer *out);
