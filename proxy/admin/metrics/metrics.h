/* The parts of /metrics, in Prometheus's text format 0.0.4. Only usage.c has labels that are not keygate's
 * own words. */
#pragma once

#include "keygate/control/control.h"

enum { SECRET_STATES = 5 };

/* What takes a walk over all sandboxes and secrets, and so is kept between scrapes. A zeroed one is stale. */
struct survey {
    millis stale_at; /* on the steady clock */
    uint64_t live_sandboxes, secrets[SECRET_STATES], failing_secrets;
    millis soonest_expiry;
};

/* metrics_text.c. Samples follow their family, and bear its name. */
struct family {
    struct buffer *out;
    const char *name;
};

struct family metrics_family(struct buffer *out, const char *name, const char *type, const char *help);
/* `label` is NULL for none. */
void metrics_sample(struct family family, const char *label, const char *value, uint64_t number);
/* `labels` has its braces, or is empty. NEVER is infinity. */
void metrics_seconds(struct family family, const char *labels, millis time);
void metrics_gauge(struct buffer *out, const char *name, const char *help, uint64_t number);

void metrics_write_traffic(const struct control *control, struct buffer *out);
void metrics_write_usage(const struct control *control, struct buffer *out);
void metrics_write_state(const struct control *control, struct survey *survey, struct buffer *out);
void metrics_write_process(millis started, struct buffer *out);
