#include "metrics.h"

#include <inttypes.h>

struct family metrics_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    return (struct family){ out, name };
}

void metrics_sample(struct family family, const char *label, const char *value, uint64_t number)
{
    if (label)
        buffer_printf(family.out, "%s{%s=\"%s\"} %" PRIu64 "\n", family.name, label, value, number);
    else
        buffer_printf(family.out, "%s %" PRIu64 "\n", family.name, number);
}

void metrics_seconds(struct family family, const char *labels, millis time)
{
    if (time == NEVER)
        buffer_printf(family.out, "%s%s +Inf\n", family.name, labels);
    else
        buffer_printf(family.out, "%s%s %.3f\n", family.name, labels, (double)time / SECOND);
}

void metrics_gauge(struct buffer *out, const char *name, const char *help, uint64_t number)
{
    metrics_sample(metrics_family(out, name, "gauge", help), NULL, NULL, number);
}
