/* What the admin API's handlers share. Each returns false after a CHANGE_FAIL on `change`. */
#pragma once

#include "keygate/admin/api.h"
#include "keygate/admin/views.h"
#include "keygate/control/changes.h"
#include "keygate/control/standing.h"

struct call {
    struct control *control;
    struct state *state;
    char name[NAME_SIZE]; /* from the route's {} */
    json_t *input;
    json_t *output;
    struct change change;
    millis now;
};

typedef bool handler(struct call *call);

handler handle_status, handle_reload, handle_pause, handle_resume;
handler handle_secret_list, handle_secret_add, handle_secret_rotate, handle_secret_revoke, handle_identify;
handler handle_sandbox_list, handle_sandbox_create, handle_sandbox_env, handle_sandbox_renew,
    handle_sandbox_revoke;
handler handle_sandbox_explain;

/* NULL if it is absent. */
const char *input_text(const struct call *call, const char *key);
/* With its length, as it may hold NUL. */
struct slice input_bytes(const struct call *call, const char *key);
MUST_USE bool input_name(struct call *call, const char *key, const char *fallback, char name[NAME_SIZE]);
/* Leaves `*duration` alone if it is absent. */
MUST_USE bool input_duration(struct call *call, const char *key, millis *duration);

MUST_USE bool require_policy(struct call *call);
MUST_USE bool require_sandbox(struct call *call, const char *name, struct sandbox **sandbox);

/* Takes over `value`. */
void output(struct call *call, const char *key, json_t *value);
void output_streams_cut(struct call *call);
