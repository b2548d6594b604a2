#include "keygate/admin/views.h"

#include "keygate/base/encoding.h"

#include <pwd.h>
#include <stdio.h>

json_t *view_text(struct slice text)
{
    struct buffer valid = { .cap = SIZE_MAX };
    while (text.len > 0) {
        uint32_t c = 0xfffd;
        if (!utf8_take(&text, &c))
            text = slice_from(text, 1);
        utf8_encode(c, &valid);
    }
    json_t *string = valid.failed ? NULL : json_stringn(buffer_slice(&valid).ptr, valid.len);
    buffer_free(&valid);
    return string;
}

json_t *view_time(millis time)
{
    return time == 0 || time == NEVER ? json_null() : json_string(time_format(time).text);
}

void view_diagnostics(const struct diagnostics *diagnostics, json_t *object)
{
    json_t *errors = json_array(), *warnings = json_array();
    for (size_t i = 0; i < diagnostics->count; i++) {
        const struct diagnostic *each = &diagnostics->items[i];
        json_array_append_new(each->is_error ? errors : warnings,
                              json_pack("{so si so}", "file", view_text(slice_of(each->location.file)),
                                        "line", (int)each->location.line, "message",
                                        view_text(slice_of(each->message))));
    }
    json_object_set_new(object, "errors", errors);
    json_object_set_new(object, "warnings", warnings);
}

struct actor view_actor(uid_t uid)
{
    struct actor actor;
    struct passwd entry, *found = NULL;
    char scratch[4096];
    if (getpwuid_r(uid, &entry, scratch, sizeof scratch, &found) == 0 && found)
        snprintf(actor.text, sizeof actor.text, "user:%s", found->pw_name);
    else
        snprintf(actor.text, sizeof actor.text, "uid:%u", uid);
    return actor;
}
