/* Values as the admin API shows them. */
#pragma once

#include "keygate/base/view.h"
#include "keygate/ini/diagnostics.h"
#include "keygate/keys/credential.h"

#include <sys/types.h>

/* A JSON array of the strings. */
json_t *view_texts(struct strings texts);
/* Adds `errors` and `warnings`: arrays of { file, line, message }. */
void view_diagnostics(const struct diagnostics *diagnostics, json_t *object);

struct actor {
    char text[80];
};

/* A local user, as the audit log names them. */
struct actor view_actor(uid_t uid);
/* The user at the other end of a Unix socket, as the audit log names them. */
struct actor view_peer(int socket);

struct ports;
/* The ports as an array of texts, in the form in which flags give them. */
json_t *view_ports(const struct ports *ports);
/* Adds the ports in an array from view_ports(). */
MUST_USE bool ports_from_view(const json_t *list, struct ports *ports, struct error *error);
