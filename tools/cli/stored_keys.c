#include "stored_keys.h"
#include "print.h"

#include <poll.h>

enum { SOURCE_POLL_MS = 20 };

bool stored_keys_find(const struct invocation *invocation, struct slice text, bool waits_for_sources,
                      json_t **names, struct error *error)
{
    json_t *input = json_pack("{so}", "value", view_text(text));
    bool ok = true;
    *names = NULL;
    for (bool asks = true; asks; poll(NULL, 0, asks ? SOURCE_POLL_MS : 0)) {
        struct admin_reply reply = { 0 };
        ok = admin_send(&invocation->home, &(struct admin_call){ "POST", "/v1/secrets/find", input, NULL },
                        &reply, error) &&
             (reply.status == 200 || FAIL(error, "%s", text_at(reply.body, "error")));
        if (json_array_size(json_object_get(reply.body, "secrets")) > 0)
            *names = joined(json_object_get(reply.body, "secrets"));
        asks = waits_for_sources && !*names && flag_at(reply.body, "awaits_source");
        json_decref(reply.body);
    }
    json_decref(input);
    return ok;
}
