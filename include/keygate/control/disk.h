/* Watching the room that is left for the audit log, and saying what a lack of it has broken. */
#pragma once

#include "keygate/base/units.h"

#include <jansson.h>

struct control;

struct disk {
    uint64_t free, log_size; /* at the last look */
    bool is_measured;        /* false if the log is not in a file */
    bool is_low;
    millis last_halving; /* when each log share's `logged` was last halved, since boot */
};

/* Measures the disk. In a server it raises the alarm when that becomes low. */
void disk_check(struct control *control);
/* Logs the `summary` lines that are due or, with `is_last`, all of them. */
void disk_write_summaries(struct control *control, bool is_last);
/* An array of sentences, on whatever is wrong with the log, the store or their disk. */
json_t *disk_view_warnings(struct control *control, bool names_sandboxes);
