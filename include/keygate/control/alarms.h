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
    ALARM_BUDGET_LOW,
    SERVER_ALARMS,
};

/* What an alarm's line in the log says. A field that is not set is left out. */
struct server_alarm_facts {
    enum server_alarm alarm;
    const char *detail;
    const char *credential, *owner; /* of a secret or a budget */
    const char *sandbox;
    const char *name; /* of an admin token or a certificate */
    millis expires;
    bool skips_webhook;
};

/* The alarm's code, as the audit log spells it. */
const char *server_alarm_name(enum server_alarm alarm);
/*
 * Reports an alarm on standard error, in the log and the metrics, and to the webhook. `detail` must hold none
 * of an agent's words.
 */
void alarm_raise(struct control *control, enum server_alarm alarm, const char *detail);
/* As alarm_raise(), with more fields for the log's line. */
void alarm_raise_with(struct control *control, const struct server_alarm_facts *facts);
