/* A sandbox's trifecta marks, each field a set of EXPOSES_ bits. Only approvals/marks.c writes it. */
#pragma once

#include "keygate/store/history.h"
#include "keygate/store/items.h"

#include <stdatomic.h>

struct sandbox_marks {
    atomic_uint in_force;       /* on this node */
    unsigned saved;             /* in the store; only the control thread reads it */
    atomic_uint confirmed;      /* in the store, and in force on every node */
    atomic_uint posted;         /* asked for by requests that did not wait for them */
    struct mark *causes[MARKS]; /* the request that earned each; set before its bit is in force */
};

/* Notes that these marks have been asked for. False if all had been before. Any thread may call it. */
bool marks_note_posted(struct sandbox_marks *marks, unsigned exposures);
void marks_free(struct sandbox_marks *marks);
