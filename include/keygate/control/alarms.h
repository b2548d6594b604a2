/* Alarms about the server itself. Those about a sandbox are the gateway's. */
#pragma once

struct control;

enum server_alarm { ALARM_CLOCK_JUMPED, ALARM_DISK_LOW, SERVER_ALARMS };

/* As the audit log has it. */
const char *server_alarm_name(enum server_alarm alarm);
/* Tells standard error, the log, the metrics and the webhook. `detail` holds none of an agent's words. */
void alarm_raise(struct control *control, enum server_alarm alarm, const char *detail);
