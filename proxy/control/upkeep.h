/* What the control thread does by itself, once a second and at its end. */
#pragma once

#include "keygate/control/control.h"

/* Says on standard error when something starts or stops failing. */
void report_health(bool *is_down, bool ok, const struct error *error, const char *effect,
                   const char *recovery);
/* Says on standard error when the store starts or stops failing, and keeps the error for `status`. */
void report_store_health(struct control *control, bool ok, const struct error *error, const char *effect);
/* Saves the head of the log's chain, which has been synced, and the usage counts. */
void save_progress(struct control *control, const struct checkpoint *head);
/* Deletes the items, recordings and sandboxes that have been kept for long enough. */
void clean_up(struct control *control);
