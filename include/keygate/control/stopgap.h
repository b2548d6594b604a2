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

/* Both hold the workers. The first gives the number of streams cut. The second takes one that is not in
 * force.
 */
size_t stopgap_apply(struct control *control, struct stopgap *stopgap);
void stopgap_lift(struct control *control, struct stopgap *stopgap);

/* For workers only. With a NULL credential, it asks about the sandbox as a whole. */
MUST_USE struct refusal stopgaps_check(const struct state *state, const struct sandbox *sandbox,
                                       const char *credential);
bool stopgaps_cover_grant(const struct state *state, const struct grant *grant);
