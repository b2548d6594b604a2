/*
 * Making the state agree with the store: all of it at the start, and afterwards what other nodes change.
 * Doing it twice does no harm. It never writes, and never takes back a revocation that the store has missed.
 */
#pragma once

#include "keygate/control/control.h"

/* Reads again from the store what the note names. */
MUST_USE bool follow(struct control *control, const struct change_note *note, struct error *error);

struct follower {
    struct control *control;
    const struct change_note *note;
    bool has_suspended_workers;
};

/* Suspends the workers until the topic is done. Call it before changing anything that they read. */
void follower_hold(struct follower *follower);

/*
 * Reads one topic from the store. A row of an unknown sandbox is passed over, since a later note will bring
 * both.
 */
typedef bool topic_follower(struct follower *follower, struct error *error);

topic_follower follow_marks, follow_grants, follow_captures, follow_items, follow_tokens, follow_mints,
    follow_authorities;
