#include "stored_keys.h"
#include "cli/print.h"

#include "keygate/admin/remote.h"
#include "keygate/jail/key_shapes.h"

#include <poll.h>

enum { SOURCE_POLL_MS = 20 };

/* No text of this machine's goes to a server elsewhere. The one key that is known here is the user's token.
 */
static json_t *search_here(const struct remote *remote, struct slice text)
{
    struct buffer head = { .sensitive = true };
    struct error ignored;
    struct slice rest = remote_write_credentials(remote, &head, &ignored) ? buffer_slice(&head) : SLICE("");
    struct slice token =
        slice_skip(&rest, SLICE("Authorization: Bearer ")) ? slice_next(&rest, '\r') : SLICE("");
    bool has_token = token.len > 0 && slice_find(text, token) < text.len;
    buffer_free(&head);
    return has_token ? json_pack("{s[s]}", "secrets", "your admin token") : json_object();
}

/* Takes over `input`. NULL on failure. */
static json_t *search(const struct invocation *invocation, json_t *input, struct error *error)
{
    if (invocation->home.remote) {
        json_t *found = search_here(invocation->home.remote, slice_at(input, "value"));
        json_decref(input);
        return found;
    }
    struct admin_reply reply = { 0 };
    bool ok = true;
    for (bool asks = true; asks; poll(NULL, 0, asks ? SOURCE_POLL_MS : 0)) {
        json_decref(reply.body);
        reply.body = NULL;
        ok = admin_send(&invocation->home, &(struct admin_call){ "POST", "/v1/secrets/find", input, NULL },
                        &reply, error) &&
             (reply.status == 200 || FAIL(error, "%s", text_at(reply.body, "error")));
        asks = ok && flag_at(reply.body, "awaits_source");
    }
    json_decref(input);
    if (!ok)
        json_decref(reply.body);
    return ok ? reply.body : NULL;
}

bool stored_keys_find(const struct invocation *invocation, struct slice text, json_t **names,
                      struct error *error)
{
    json_t *reply = search(invocation, json_pack("{so}", "value", view_text(text)), error);
    const json_t *found = json_object_get(reply, "secrets");
    *names = json_array_size(found) > 0 ? joined(found) : NULL;
    json_decref(reply);
    return reply != NULL;
}

bool stored_keys_replace(const struct invocation *invocation, const char *sandbox, struct slice text,
                         struct buffer *out, bool *has_key, struct error *error)
{
    json_t *reply = search(
        invocation,
        json_pack("{so ss ss}", "value", view_text(text), "sandbox", sandbox, "otherwise", KEY_LEFT_OUT),
        error);
    *has_key = json_array_size(json_object_get(reply, "secrets")) > 0;
    buffer_add(out, *has_key ? slice_at(reply, "replaced") : text);
    json_decref(reply);
    return reply != NULL;
}
