/* Loading and recognising admin tokens. */
#include "keygate/control/tokens.h"

#include "control/fleet/follow.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>

#define USE_SAVED_EVERY MINUTE

/* A token that is in memory already is changed in place, since a call may be under way on its behalf. */
static bool adopt(struct tokens *tokens, const struct token_record *record)
{
    struct token *known = tokens_named(tokens, record->name);
    if (known) {
        bool is_revoked = known->record.revoked && known->record.created == record->created;
        millis last_use = known->record.created == record->created ? known->record.last_use : 0;
        known->record = *record;
        known->record.last_use = last_use > record->last_use ? last_use : record->last_use;
        known->record.revoked |= is_revoked;
        return true;
    }
    struct token *token = malloc(sizeof *token);
    if (!token)
        return false;
    *token = (struct token){ .kind = TOKEN_NAMED, .record = *record, .saved_use = record->last_use };
    list_append(&tokens->named, &token->link);
    return true;
}

static bool add_stored(void *context, const struct token_record *record)
{
    struct tokens *tokens = context;
    pthread_mutex_lock(&tokens->lock);
    bool ok = adopt(tokens, record);
    pthread_mutex_unlock(&tokens->lock);
    return ok;
}

void tokens_end_for_owner(struct tokens *tokens, const struct revoked_owner *owner)
{
    pthread_mutex_lock(&tokens->lock);
    LIST_EACH(link, &tokens->named) {
        struct token_record *record = &CONTAINER_OF(link, struct token, link)->record;
        if (record->rights.role == ROLE_DEVELOPER && strcmp(record->rights.owner, owner->name) == 0)
            record->revoked |= record->created <= owner->revoked;
    }
    pthread_mutex_unlock(&tokens->lock);
}

bool tokens_load(struct tokens *tokens, struct control *control, struct error *error)
{
    bool ok = store_load_tokens(control->store, add_stored, tokens, error);
    LIST_EACH(link, &control->revoked_owners.all)
        tokens_end_for_owner(tokens, &CONTAINER_OF(link, struct revoked_owner_link, link)->record);
    return ok;
}

bool follow_tokens(struct follower *follower, struct error *error)
{
    struct control *control = follower->control;
    return revoked_owners_load(control, error) &&
           (!control->tokens || tokens_load(control->tokens, control, error));
}

void tokens_free(struct tokens *tokens)
{
    list_append_all(&tokens->named, &tokens->passing);
    for (struct link *link; (link = list_pop(&tokens->named));)
        free(CONTAINER_OF(link, struct token, link));
}

static struct token *find_in(const struct list *list, const struct digest *fingerprint)
{
    LIST_EACH(link, list) {
        struct token *token = CONTAINER_OF(link, struct token, link);
        if (CRYPTO_memcmp(&token->record.fingerprint, fingerprint, DIGEST_SIZE) == 0)
            return token;
    }
    return NULL;
}

struct token *tokens_find(const struct tokens *tokens, const struct store *store, struct slice text)
{
    slice_skip(&text, SLICE(TOKEN_PREFIX));
    if (text.len != MINTED_LEN)
        return NULL;
    struct digest fingerprint = store_token_fingerprint(store, text);
    struct token *named = find_in(&tokens->named, &fingerprint);
    return named ? named : find_in(&tokens->passing, &fingerprint);
}

bool tokens_copy_live(struct tokens *tokens, const struct store *store, struct slice text, struct token *copy)
{
    pthread_mutex_lock(&tokens->lock);
    const struct token *token = tokens_find(tokens, store, text);
    bool is_live = token && token->kind != TOKEN_LOGIN && token_is_live(token, clock_wall());
    if (is_live)
        *copy = (struct token){ .kind = token->kind, .record.rights = token->record.rights };
    pthread_mutex_unlock(&tokens->lock);
    return is_live;
}

struct token *tokens_named(const struct tokens *tokens, const char *name)
{
    LIST_EACH(link, &tokens->named) {
        struct token *token = CONTAINER_OF(link, struct token, link);
        if (strcmp(token->record.name, name) == 0)
            return token;
    }
    return NULL;
}

bool token_is_live(const struct token *token, millis now)
{
    return !token->record.revoked && now < token->record.expires;
}

const char *token_state_name(const struct token *token, millis now)
{
    return token->record.revoked ? "revoked" : token_is_live(token, now) ? "active" : "expired";
}

struct token_actor token_actor(const struct token *token)
{
    struct token_actor actor;
    if (token->identity.actor.text[0])
        return token->identity.actor;
    snprintf(actor.text, sizeof actor.text, "%s:%s", token->kind == TOKEN_NAMED ? "token" : "console",
             token->record.name);
    return actor;
}

void tokens_save_use(struct control *control)
{
    for (struct link *link = control->tokens ? control->tokens->named.first : NULL; link; link = link->next) {
        struct token *token = CONTAINER_OF(link, struct token, link);
        struct error error;
        if (token->record.last_use - token->saved_use < USE_SAVED_EVERY || !fleet_may_write(control))
            continue;
        token->saved_use = token->record.last_use;
        store_begin(control->store);
        store_put_token_use(control->store, &token->record);
        IGNORE_RESULT(control_commit(control, &error));
    }
}
