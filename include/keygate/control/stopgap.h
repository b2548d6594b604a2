/*
 * Stops traffic while a revocation or a pause waits for the control thread, which may be waiting for the disk
 * or the store. The admin server's thread puts it in force, and lifts it once the call has been handled.
 */
#pragma once

#include "keygate/control/control.h"

/* It covers the traffic that fits all of its conditions. One that is empty fits any. */
struct stopgap {
    struct link link;
    uint64_t sandbox_id;
    char owner[NAME_SIZE];
    char credential[NAME_SIZE];
    const struct stored_secret *secret; /* only with `credential` */
    struct refusal refusal;
    uint64_t grant_id; /* if it is not 0, it covers what passes under that grant, and nothing else */
};

/* Puts a stopgap in force, and returns the number of streams cut. It suspends the workers to do so. */
size_t stopgap_apply(struct control *control, struct stopgap *stopgap);
/* Takes a stopgap out of force, if it is in force. It suspends the workers to do so. */
void stopgap_lift(struct control *control, struct stopgap *stopgap);

/*
 * The refusal of a stopgap that covers this use of the credential or, if that is NULL, the whole sandbox.
 * Only workers may call it.
 */
MUST_USE struct refusal stopgaps_check(const struct state *state, const struct sandbox *sandbox,
                                       const char *credential);
/* Whether a stopgap covers what passes under the grant. Only workers may call it. */
bool stopgaps_cover_grant(const struct state *state, const struct grant *grant);
