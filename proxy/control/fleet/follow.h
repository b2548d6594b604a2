/*
 * Making the state agree with the store: all of it at the start, and afterwards what other nodes change.
 * Doing it twice does no harm. It never writes, and never takes back a revocation that the store has missed.
 */
#pragma once

#include "keygate/control/control.h"

MUST_USE bool follow(struct control *control, const struct change_note *note, struct error *error);

struct follower {
    struct control *control;
    const struct change_note *note;
    bool has_suspended_workers;
};

/* Before a visitor changes what workers read. The workers is released when the topic is done. */
void follower_hold(struct follower *follower);

/* One for each topic that has a file of its own. A row of an unknown sandbox is passed over: its note is yet
 * to come. */
typedef bool topic_follower(struct follower *follower, struct error *error);

topic_follower follow_marks, follow_grants, follow_captures, follow_items, follow_tokens, follow_mints,
    follow_authorities;
