/* What the admin API's handlers share. Each returns false after a CHANGE_FAIL on `change`. */
#pragma once

#include "keygate/admin/api.h"
#include "keygate/admin/views.h"
#include "keygate/control/changes.h"
#include "keygate/control/standing.h"
#include "keygate/control/tokens.h"

#define RUN_TTL (30 * DAY)

/* Who makes a call, and which way it came. */
struct requester {
    const char *actor;
    struct web *web;                /* NULL with no server, and on the channel of a run */
    bool is_remote;                 /* over TCP */
    struct token *token;            /* what a remote one has shown; NULL only to log in */
    struct policy_reading *reading; /* for a reload in a server, which is read ahead; otherwise NULL */
};

struct call {
    struct control *control;
    struct state *state;
    char name[NAME_SIZE];  /* from the route's {} */
    char owner[NAME_SIZE]; /* of the secret that it is about, once input_secret() has read it */
    json_t *input;
    json_t *output;
    struct run_slot *run;
    struct sandbox *joined; /* see `struct admin_reply` */
    struct change change;
    millis now;
    const struct requester *requester;
    struct buffer values;
    struct tokens stored_tokens; /* read when they are needed and no server holds them */
    int status;                  /* 0, unless CALL_FAIL has set it */
};

/* CHANGE_FAIL, for a status that no result of a change stands for. */
#define CALL_FAIL(call, http_status, ...) \
    ((call)->status = (http_status), CHANGE_FAIL(&(call)->change, CHANGE_REFUSED, __VA_ARGS__))

/* admin_handle() for the HTTP servers. `body` is a JSON object, or empty. */
MUST_USE struct admin_reply admin_handle_text(struct control *control, const char *method, const char *path,
                                              struct slice body, const struct requester *requester);

MUST_USE struct admin_reply admin_refusal(int status, const char *why);

/* restrictions.c, for any thread. None unless the requester may make the call, and it revokes or pauses. */
enum restriction { RESTRICTION_NONE, RESTRICTION_WITHOUT_STOPGAP, RESTRICTION_WITH_STOPGAP };
struct stopgap;
MUST_USE enum restriction admin_stopgap_for(struct control *control, const struct admin_call *request,
                                            const struct requester *requester, struct stopgap *stopgap);

/* Something that still works: a sandbox's login, its use of one credential, or a secret's key. */
struct leak {
    const struct sandbox *sandbox;
    char credential[NAME_SIZE];
    const struct stored_secret *secret;
};

/* handle_identify.c. It asks nothing of the store. False if the text holds no such thing. */
MUST_USE bool identify_in_memory(const struct state *state, struct slice text, struct leak *leak);

typedef bool handler(struct call *call);

handler handle_status, handle_reload, handle_pause, handle_resume;
handler handle_ca_rotate, handle_master_key_rotate, handle_owner_revoke, handle_bar_list, handle_bar_lift;
handler handle_secret_list, handle_secret_add, handle_secret_rotate, handle_secret_revoke, handle_identify;
handler handle_secret_login, handle_secret_login_poll, handle_credential_show;
handler handle_sandbox_list, handle_sandbox_create, handle_sandbox_env, handle_sandbox_renew,
    handle_sandbox_revoke;
handler handle_sandbox_explain, handle_secret_find;
handler handle_budget_show, handle_budget_set, handle_usage;
handler handle_fetch, handle_secret_import;
handler handle_run_folders, handle_run_begin, handle_run_rejoin, handle_run_listen, handle_run_watch,
    handle_run_end;
handler handle_remote_run_begin, handle_remote_run_renew, handle_link_connect, handle_link_status,
    handle_link_end;
handler handle_pending_list, handle_pending_show, handle_pending_body, handle_pending_approve,
    handle_pending_reject;
handler handle_grant_list, handle_grant_revoke, handle_sandbox_har;
handler handle_token_list, handle_token_create, handle_token_revoke;
handler handle_console, handle_login, handle_whoami, handle_logout, handle_pulse;
handler handle_traffic, handle_traffic_search;

/* NULL if it is absent. */
const char *input_text(const struct call *call, const char *key);
/* With its length, as it may hold NUL. */
struct slice input_bytes(const struct call *call, const char *key);
MUST_USE bool input_name(struct call *call, const char *key, const char *fallback, char name[NAME_SIZE]);
/* Empty if it is absent. */
MUST_USE bool input_owner(struct call *call, char owner[NAME_SIZE]);
/* Leaves `*duration` alone if it is absent. */
MUST_USE bool input_duration(struct call *call, const char *key, millis *duration);

MUST_USE bool require_policy(struct call *call);
MUST_USE bool require_sandbox(struct call *call, const char *name, struct sandbox **sandbox);
/* NULL is the failure. */
MUST_USE struct tokens *require_tokens(struct call *call);

/* Takes over `value`. */
void output(struct call *call, const char *key, json_t *value);
void output_streams_cut(struct call *call);
json_t *view_owner(const char *owner);
/* An array of the parts of the text. */
json_t *view_parts(struct slice text, char separator);

/* scope.c. A local user is an admin. */
const struct rights *rights_of(const struct call *call);
enum role role_of(const struct call *call);
/* The one owner to whom a developer or an approver is held, or NULL. */
const char *scope_owner(const struct call *call);
bool scope_has_profile(const struct call *call, const char *profile);
/* Whether the caller may see it, and end it. `sandbox` is NULL for one that has been forgotten. */
bool scope_has_sandbox(const struct call *call, const struct sandbox *sandbox);
bool scope_has_secrets_of(const struct call *call, const char *owner);
/* The sandbox that the caller means by this name, or NULL. A developer finds only their own. */
struct sandbox *scope_find_sandbox(const struct call *call, const char *name);
/*
 * Holds a wanted sandbox to the caller's rights; input_sandbox() calls it. A developer's gets their owner and
 * fixed values, their first profile if the call names none, and the name NAME.OWNER, so use `wanted->name`
 * afterwards. The ttl of a run is limited only if the call gives one. It needs a policy.
 */
MUST_USE bool scope_shape_sandbox(struct call *call, struct sandbox_record *wanted);
/* Fails unless the caller could have made this sandbox, and so may have its login or prolong it. */
MUST_USE bool scope_check_use(struct call *call, const struct sandbox *sandbox);
MUST_USE bool scope_check_ttl(struct call *call, millis ttl);
/* Whether the owner has a developer's token, or could get one from an issuer. */
bool owner_may_have_logins(struct call *call, const char *owner);
/* Holds the secret that the call is about to the caller's rights. A developer's gets their owner. */
MUST_USE bool scope_shape_secret(struct call *call);
/* Fails unless the caller may put a key in force for that secret. */
MUST_USE bool scope_check_new_key(struct call *call);

/* Where the sandbox finds keygate and its CA. */
struct whereabouts {
    struct origin proxy;
    struct file_path bundle;
    struct file_path
        wgetrc; /* empty if the sandbox sees the folder elsewhere: the file names the bundle's path here */
    bool needs_no_login;
};

/* environment.c */
MUST_USE bool input_whereabouts(struct call *call, struct whereabouts *where);
void output_environment(struct call *call, const struct sandbox *sandbox, const struct whereabouts *where);

/* handle_secrets.c. The first takes a duration, a time or "never", and leaves `*expires` alone if it is
 * absent. */
MUST_USE bool input_expiry(struct call *call, millis *expires);
/* The call's name, with the owner among its inputs. */
MUST_USE bool input_secret(struct call *call, struct secret_id *id);
/* That one, or NULL. */
struct stored_secret *secret_of(const struct call *call);
json_t *view_secret(const struct call *call, const struct stored_secret *secret);
/* With no server, sends what a revocation has to tell the providers. */
void call_providers_alone(struct call *call);
/* After a revocation: what the provider has said so far. With no server, it is asked now. */
void output_recall(struct call *call, const struct stored_secret *secret);

/* handle_sandboxes.c. The first leaves the record's values in the call. */
MUST_USE bool input_sandbox(struct call *call, struct sandbox_record *wanted, const struct profile **profile);
MUST_USE bool input_values(struct call *call, struct slice *values);
bool output_sandbox(struct call *call, const struct sandbox *sandbox);

/* runs.c. What a run is told when its sandbox has begun, whichever machine it is on. */
void output_run(struct call *call, const struct sandbox *sandbox, const struct profile *profile,
                const struct whereabouts *where);
/* Ranks the tally's refusals first. */
void output_tally(struct call *call, struct tally *tally);

/* budgets.c. Reads the input `budget`. */
MUST_USE bool input_budgets(struct call *call, struct budgets *budgets);
/* Fails if one would count nothing, or is above the profile's. */
MUST_USE bool check_new_budgets(struct call *call, const struct profile *profile,
                                const struct budgets *budgets);
/* Every budget that the sandbox could meet, with what is spent. It needs a policy. */
MUST_USE bool output_budgets(struct call *call, const struct sandbox *sandbox, struct error *error);
