/* A push over git's smart HTTP (gitprotocol-http, gitprotocol-pack): its commands, and refusing them. */
#pragma once

#include "keygate/inspect/inspection.h"

bool git_path_is_push(struct slice path);
bool git_type_is_push(const struct request *request);
bool git_is_client(const struct request *request);
/* Whether git itself is asking which refs there are, as it does first. It prints an error only if it is text.
 */
bool git_asks_for_refs(const struct request *request);

/* For inspection_operations(). It needs only the commands, which come before the pack. */
MUST_USE struct obstacle git_read_push(struct inspection *inspection, struct operations *operations);

struct git_command {
    enum git_change { GIT_CREATES, GIT_UPDATES, GIT_DELETES, GIT_CHANGES } change;
    struct slice old, new, ref;
};

/* From a body that git_read_push() has passed. False at the flush that ends the commands. */
MUST_USE bool git_take_command(struct slice *rest, struct git_command *command);

/*
 * Writes the answer by which git shows `reason` beside each ref, and `detail` above them. False if the client
 * would not read one. With no reason, the push seems to succeed.
 */
MUST_USE bool git_write_report(const struct inspection *inspection, struct slice reason, struct slice detail,
                               struct buffer *out);

/* Adds one command of a made-up push. As in a refspec, :REF deletes. */
void git_write_command(struct slice refspec, struct buffer *out);
void git_write_flush(struct buffer *out);
