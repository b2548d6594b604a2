/* Alarms about the server itself. Those about a sandbox are the gateway's. */
#pragma once

#include "keygate/base/units.h"

struct control;

enum server_alarm {
    ALARM_CLOCK_JUMPED,
    ALARM_DISK_LOW,
    ALARM_SECRET_EXPIRING,
    ALARM_SECRET_EXPIRED,
    ALARM_TOKEN_EXPIRING,
    ALARM_TOKEN_EXPIRED,
    ALARM_CERTIFICATE_EXPIRING,
    ALARM_CERTIFICATE_EXPIRED,
    ALARM_MORE_EXPIRIES,
    SERVER_ALARMS,
};

/* What is not set is left out of the log's line. */
struct server_alarm_facts {
    enum server_alarm alarm;
    const char *detail;
    const char *credential, *owner; /* of a secret */
    const char *name;               /* of an admin token or a certificate */
    millis expires;
    bool skips_webhook;
};

/* As the audit log has it. */
const char *server_alarm_name(enum server_alarm alarm);
/* Tells standard error, the log, the metrics and the webhook. `detail` holds none of an agent's words. */
void alarm_raise(struct control *control, enum server_alarm alarm, const char *detail);
void alarm_raise_with(struct control *control, const struct server_alarm_facts *facts);
