#include "keygate/control/alarms.h"

#include "keygate/audit/draft.h"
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
    struct buffer draft = { 0 };
    struct error ignored; /* the line is kept until it can be written */
    draft_begin(&draft, time_format(clock_wall()).text, "alarm");
    draft_text(&draft, "id", id.text);
    draft_text(&draft, "code", code);
    draft_text(&draft, "detail", facts->detail);
    draft_text(&draft, "credential", facts->credential);
    draft_text(&draft, "owner", facts->owner);
    draft_text(&draft, "name", facts->name);
    if (facts->expires != 0)
        draft_text(&draft, "expires", time_format(facts->expires).text);
    draft_end(&draft);
    (void)!audit_write_batch(control->audit,
                             (struct audit_batch){ .reports = draft.failed ? SLICE("") : buffer_slice(&draft),
                                                   .is_short = draft.failed },
                             &ignored);
    buffer_free(&draft);

    control->alarms_raised[facts->alarm]++;
    notice("warning: %s", facts->detail);
    if (!facts->skips_webhook)
        notify_of_server_alarm(control, id, code, facts->detail);
}
