#include "keygate/control/logins.h"

#include "fetcher_internal.h"

#include "keygate/base/encoding.h"
#include "keygate/keys/consent.h"
#include "keygate/os/clock.h"

#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>

struct login {
    struct link link;
    char id[2 * DIGEST_SIZE + 1]; /* which is also OAuth's `state` */
    char credential[NAME_SIZE], owner[NAME_SIZE], actor[ACTOR_SIZE];
    struct secret_label label;
    struct digest settings;
    millis expires;
    struct consent consent;

    millis last_seen, next_question; /* on the steady clock */
    bool is_asking, is_done;
    struct change change; /* its outcome */
};

struct question {
    struct own_request call;
    char login[sizeof((struct login *)0)->id];
    millis asked;
};

static void login_free(struct login *login)
{
    list_remove(&login->link);
    consent_free(&login->consent);
    free(login);
}

static struct login *find(const struct control *control, const char *id)
{
    LIST_EACH(link, &control->logins) {
        if (strcmp(CONTAINER_OF(link, struct login, link)->id, id) == 0)
            return CONTAINER_OF(link, struct login, link);
    }
    return NULL;
}

/* The client secret goes only where the policy said when it was given. */
static const struct credential *credential_for(const struct control *control, struct login *login)
{
    const struct credential *credential = policy_credential(control->state.policy, login->credential);
    if (credential &&
        slice_equal(digest_slice(&credential->fetcher_fingerprint), digest_slice(&login->settings)))
        return credential;
    (void)CHANGE_FAIL(&login->change, CHANGE_REFUSED, "the policy for '%s' changed during the login",
                      login->credential);
    return NULL;
}

static bool store_tokens(struct control *control, struct login *login, struct key_parts *minted, millis asked)
{
    struct change *change = &login->change;
    struct stored_secret *secret = state_secret(&control->state, login->label.text);
    struct secret_id id = { login->credential, login->owner };
    struct buffer text = { 0 };
    if (!minted->items[PART_REFRESH_TOKEN])
        return CHANGE_FAIL(
            change, CHANGE_REFUSED,
            "the provider gave no refresh token; many want offline access asked for, in 'scopes' or in the query of 'auth_url'");
    consent_write_secret(&login->consent, minted->items[PART_REFRESH_TOKEN], &text);
    if (text.failed) {
        buffer_free(&text);
        return CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
    }
    bool ok = secret && secret->record.key
                  ? change_secret_rotate(control, change, id, buffer_slice(&text), login->expires, false)
                  : change_secrets_add(control, change, &(struct new_key){ id, buffer_slice(&text) }, 1,
                                       login->expires == EXPIRY_UNCHANGED ? NEVER : login->expires);
    buffer_free(&text);
    if (!ok)
        return false;
    secret = state_secret(&control->state, login->label.text);
    fetcher_take_token(control, secret, minted, asked);
    secret->fetcher.owes_token = true;
    fetcher_share(control, secret);
    return true;
}

static bool take_answer(struct control *control, struct login *login, const struct question *question,
                        const json_t *answer)
{
    const struct credential *credential = credential_for(control, login);
    struct error *error = &login->change.error;
    int status = question->call.status;
    if (!credential)
        return false;
    if (!login->consent.url)
        return consent_read_device(&login->consent, status, answer, error);
    if (consent_is_pending(&login->consent, answer))
        return true;
    struct key_parts minted;
    login->is_done = mint_read_answer(TYPE_OAUTH2, credential->minting.lifetime, status, answer,
                                      question->asked, &minted, error) &&
                     store_tokens(control, login, &minted, question->asked);
    key_parts_free(&minted);
    return login->is_done;
}

static void on_answered(struct control *control, struct control_task *control_task)
{
    struct question *question = CONTAINER_OF(control_task, struct question, call.control_task);
    struct login *login = find(control, question->login);
    json_t *answer = NULL;
    if (login) {
        struct change *change = &login->change;
        if (!(provider_call_answer(&question->call, &answer, &change->error) &&
              take_answer(control, login, question, answer)) &&
            !change->result)
            change->result = CHANGE_REFUSED;
        if (login->consent.client_secret)
            secret_mask_in(login->consent.client_secret, change->error.text, strlen(change->error.text));
        login->is_asking = false;
        login->next_question = clock_steady() + login->consent.interval;
    }
    json_decref(answer);
    control_task_release(control_task);
}

static void ask_provider(struct control *control, struct login *login, struct slice code)
{
    const struct credential *credential = credential_for(control, login);
    struct question *question =
        credential ? provider_call_new(control, sizeof *question, login->credential, on_answered) : NULL;
    if (credential && !question)
        (void)CHANGE_FAIL(&login->change, CHANGE_FAILED, "out of memory");
    if (!question)
        return;
    memcpy(question->login, login->id, sizeof login->id);
    question->asked = clock_wall();
    login->is_asking = true;
    provider_call_send(control, &question->call,
                       consent_write_question(&login->consent, &credential->minting, code,
                                              &question->call.control_task.packed_request));
}

static bool check_order(const struct control *control, struct change *change, const struct login_order *order,
                        const struct credential *credential)
{
    const char *name = order->secret.name;
    const struct stored_secret *secret =
        state_secret(&control->state, secret_label(name, order->secret.owner).text);
    if (!credential || credential->type != TYPE_OAUTH2)
        return CHANGE_FAIL(change, CHANGE_NOT_FOUND,
                           "the policy in force has no [credential %s] with 'type = oauth2'", name);
    if (credential->sourcing.from != FROM_STORE || credential->minting.grant == GRANT_CLIENT_CREDENTIALS)
        return CHANGE_FAIL(change, CHANGE_REFUSED, "'%s' has %s, so it needs no login", name,
                           credential->sourcing.from != FROM_STORE ? "a 'source'"
                                                                   : "'grant = client_credentials'");
    if (!(order->redirect_uri ? credential->minting.auth_url : credential->minting.device_url))
        return CHANGE_FAIL(change, CHANGE_REFUSED, "'%s' has no '%s' in the policy", name,
                           order->redirect_uri ? "auth_url" : "device_url");
    if ((order->expires != EXPIRY_UNCHANGED ? order->expires
         : secret && secret->record.key     ? secret->record.expires
                                            : NEVER) <= clock_wall())
        return CHANGE_FAIL(change, CHANGE_INVALID,
                           "the expiry of '%s' has passed; give a later --expires, which may be 'never'",
                           name);
    return secret_check_owner(control, change, order->secret);
}

bool login_begin(struct control *control, struct change *change, const struct login_order *order, json_t **id)
{
    const struct credential *credential = policy_credential(control->state.policy, order->secret.name);
    struct secret_label label = secret_label(order->secret.name, order->secret.owner);
    if (!check_order(control, change, order, credential))
        return false;
    if (!control->workers)
        return CHANGE_FAIL(change, CHANGE_REFUSED, "a login needs a running server");
    logins_end(control, label.text);
    struct digest chance;
    struct login *login =
        RAND_bytes((unsigned char *)chance.bytes, DIGEST_SIZE) == 1 ? calloc(1, sizeof *login) : NULL;
    if (!login)
        return CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
    *login = (struct login){ .label = label,
                             .settings = credential->fetcher_fingerprint,
                             .expires = order->expires,
                             .last_seen = clock_steady(),
                             .change.actor = login->actor };
    hex_encode(digest_slice(&chance), login->id);
    snprintf(login->credential, NAME_SIZE, "%s", order->secret.name);
    snprintf(login->owner, NAME_SIZE, "%s", order->secret.owner);
    snprintf(login->actor, ACTOR_SIZE, "%s", change->actor);
    list_append(&control->logins, &login->link);
    if (consent_begin(&login->consent, &credential->minting, order->client_secret, order->redirect_uri,
                      login->id, &change->error)) {
        *id = json_string(login->id);
        return true;
    }
    change->result = CHANGE_REFUSED;
    login_free(login);
    return false;
}

json_t *login_advance(struct control *control, struct change *change, const char *label, const char *id,
                      struct slice code)
{
    struct login *login = find(control, id);
    if (!login || strcmp(login->label.text, label) != 0) {
        (void)CHANGE_FAIL(
            change, CHANGE_NOT_FOUND,
            "this login has ended: another has begun, the secret was revoked, or the server has restarted");
        return NULL;
    }
    const struct consent *consent = &login->consent;
    login->last_seen = clock_steady();
    if (!login->is_asking && !login->is_done && !login->change.result &&
        (consent->redirect_uri ? code.len > 0 : login->last_seen >= login->next_question))
        ask_provider(control, login, code);
    change->result = login->change.result;
    change->error = login->change.error;
    json_t *view = change->result ? NULL
                                  : json_pack("{ss sO* sO*}", "state",
                                              login->is_done ? "done"
                                              : consent->url ? "waiting"
                                                             : "starting",
                                              "url", consent->url, "user_code", consent->user_code);
    if (login->is_done || change->result)
        login_free(login);
    return view;
}

void logins_end(struct control *control, const char *label)
{
    LIST_EACH(link, &control->logins) {
        if (strcmp(CONTAINER_OF(link, struct login, link)->label.text, label) == 0)
            login_free(CONTAINER_OF(link, struct login, link));
    }
}

void logins_end_for_owner(struct control *control, const char *owner)
{
    LIST_EACH(link, &control->logins) {
        if (strcmp(CONTAINER_OF(link, struct login, link)->owner, owner) == 0)
            login_free(CONTAINER_OF(link, struct login, link));
    }
}

void logins_sweep(struct control *control, millis before)
{
    LIST_EACH(link, &control->logins) {
        if (CONTAINER_OF(link, struct login, link)->last_seen < before)
            login_free(CONTAINER_OF(link, struct login, link));
    }
}
