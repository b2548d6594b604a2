#include "keygate/control/alarms.h"

#include "keygate/audit/line.h"
#include "keygate/audit/request_id.h"
#include "keygate/control/notify.h"
#include "keygate/os/notice.h"

const char *server_alarm_name(enum server_alarm alarm)
{
    static const char *const names[SERVER_ALARMS] = {
        [ALARM_CLOCK_JUMPED] = "clock_jumped",
        [ALARM_DISK_LOW] = "disk_low",
        [ALARM_SECRET_EXPIRING] = "secret_expiring",
        [ALARM_SECRET_EXPIRED] = "secret_expired",
        [ALARM_TOKEN_EXPIRING] = "token_expiring",
        [ALARM_TOKEN_EXPIRED] = "token_expired",
        [ALARM_CERTIFICATE_EXPIRING] = "certificate_expiring",
        [ALARM_CERTIFICATE_EXPIRED] = "certificate_expired",
        [ALARM_MORE_EXPIRIES] = "more_expiries",
        [ALARM_BUDGET_LOW] = "budget_low",
    };
    return names[alarm];
}

void alarm_raise(struct control *control, enum server_alarm alarm, const char *detail)
{
    alarm_raise_with(control, &(struct server_alarm_facts){ .alarm = alarm, .detail = detail });
}

void alarm_raise_with(struct control *control, const struct server_alarm_facts *facts)
{
    const char *code = server_alarm_name(facts->alarm);
    struct request_id id = request_id_new(clock_wall());
    struct buffer unchained = { 0 };
    struct error ignored; /* the log keeps the line until it can be written */
    audit_line_begin(&unchained, time_format(clock_wall()).text, "alarm");
    audit_line_text(&unchained, "id", id.text);
    audit_line_text(&unchained, "code", code);
    audit_line_text(&unchained, "detail", facts->detail);
    audit_line_text(&unchained, "sandbox", facts->sandbox);
    audit_line_text(&unchained, "credential", facts->credential);
    audit_line_text(&unchained, "owner", facts->owner);
    audit_line_text(&unchained, "name", facts->name);
    if (facts->expires != 0)
        audit_line_text(&unchained, "expires", time_format(facts->expires).text);
    audit_line_end(&unchained);
    IGNORE_RESULT(audit_write_batch(
        control->audit,
        (struct audit_batch){ .reports = unchained.failed ? SLICE("") : buffer_slice(&unchained),
                              .is_short = unchained.failed },
        &ignored));
    buffer_free(&unchained);

    control->alarms_raised[facts->alarm]++;
    notice("warning: %s", facts->detail);
    if (!facts->skips_webhook)
        notify_of_server_alarm(control, id, code, facts->detail);
}
