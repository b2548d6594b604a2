#include "keygate/admin/views.h"

#include "keygate/admin/api.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

json_t *view_texts(struct strings texts)
{
    json_t *list = json_array();
    for (size_t i = 0; i < texts.count; i++)
        json_array_append_new(list, view_text(slice_of(texts.items[i])));
    return list;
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

static struct actor own;

void admin_remember_own_user(void)
{
    own = view_actor(geteuid());
}

struct actor view_actor(uid_t uid)
{
    if (own.text[0] && uid == geteuid())
        return own;
    struct actor actor;
    struct passwd entry, *found = NULL;
    char scratch[4096];
    if (getpwuid_r(uid, &entry, scratch, sizeof scratch, &found) == 0 && found)
        snprintf(actor.text, sizeof actor.text, "user:%s", found->pw_name);
    else
        snprintf(actor.text, sizeof actor.text, "uid:%u", uid);
    return actor;
}

struct actor view_peer(int socket)
{
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0
               ? view_actor(peer.uid)
               : (struct actor){ "unknown" };
}

json_t *view_ports(const struct ports *ports)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ports->count; i++)
        json_array_append_new(list, json_sprintf("%u", ports->items[i]));
    return list;
}

bool ports_from_view(const json_t *list, struct ports *ports, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = ports_add(ports, slice_of_json(json_array_get(list, i)), error);
    return ok;
}
