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
    };
    return names[alarm];
}

void alarm_raise(struct control *control, enum server_alarm alarm, const char *detail)
{
    struct request_id id = request_id_new(clock_wall());
    struct buffer draft = { 0 };
    struct error ignored; /* the line is kept until it can be written */
    draft_begin(&draft, time_format(clock_wall()).text, "alarm");
    draft_text(&draft, "id", id.text);
    draft_text(&draft, "code", server_alarm_name(alarm));
    draft_text(&draft, "detail", detail);
    draft_end(&draft);
    (void)!audit_write_batch(control->audit,
                             (struct audit_batch){ .reports = draft.failed ? SLICE("") : buffer_slice(&draft),
                                                   .is_short = draft.failed },
                             &ignored);
    buffer_free(&draft);

    control->alarms_raised[alarm]++;
    notice("warning: %s", detail);
    notify_of_server_alarm(control, id, server_alarm_name(alarm), detail);
}
