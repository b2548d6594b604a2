/* Making and ending admin tokens, and the console's logins and sessions. */
#include "commit.h"
#include "revocations.h"

#include "keygate/control/tokens.h"
#include "keygate/os/clock.h"

#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>

enum { PASSING_MAX = 256 };

static struct token *mint(const struct control *control, struct change *change, enum token_kind kind,
                          struct slice name, millis ttl, struct token_text *text)
{
    struct digest seed;
    struct token *token = calloc(1, sizeof *token);
    if (!token || RAND_priv_bytes((unsigned char *)seed.bytes, DIGEST_SIZE) != 1) {
        free(token);
        (void)CHANGE_FAIL(change, CHANGE_FAILED, "out of memory or of random bytes");
        return NULL;
    }
    struct minted minted = minted_admin_token(&seed);
    snprintf(text->text, sizeof text->text, TOKEN_PREFIX "%s", minted.text);
    snprintf(token->record.name, NAME_SIZE, "%.*s", SLICE_ARG(name));
    token->kind = kind;
    token->record.fingerprint = store_token_fingerprint(control->store, slice_of(minted.text));
    token->record.created = clock_wall();
    token->record.expires = token->record.created + ttl;
    explicit_bzero(&seed, sizeof seed);
    explicit_bzero(&minted, sizeof minted);
    return token;
}

static void forget(struct token *token)
{
    if (token)
        list_remove(&token->link);
    free(token);
}

static bool check_name(struct change *change, const char *name, const struct token *namesake)
{
    struct slice found;
    if (minted_find(slice_of(name), &found) != MINTED_NONE)
        return CHANGE_FAIL(change, CHANGE_INVALID, "that looks like a token, and a name is not kept secret");
    return !namesake || !token_is_live(namesake, clock_wall()) ||
           CHANGE_FAIL(change, CHANGE_REFUSED, "admin token '%s' exists; revoke it, or choose another name",
                       name);
}

struct token *change_token_create(struct control *control, struct change *change, struct tokens *tokens,
                                  const struct token_record *wanted, millis ttl, struct token_text *text)
{
    const char *name = wanted->name;
    struct token *namesake = tokens_named(tokens, name), *token;
    if (!check_name(change, name, namesake) ||
        (wanted->rights.role == ROLE_DEVELOPER && !require_unbarred(control, change, wanted->rights.owner)) ||
        !(token = mint(control, change, TOKEN_NAMED, slice_of(name), ttl, text)))
        return NULL;
    token->record.rights = wanted->rights;
    store_begin(control->store);
    store_put_token(control->store, &token->record);
    if (!commit_permission(control, change,
                           (struct admin_action){ .action = "token.create", .target = name })) {
        forget(token);
        return NULL;
    }
    pthread_mutex_lock(&tokens->lock);
    forget(namesake);
    list_append(&tokens->named, &token->link);
    pthread_mutex_unlock(&tokens->lock);
    return token;
}

/*
 * When there are too many, ended logins and sessions are dropped first, so that they never push out one in
 * use.
 */
static void add_passing(struct tokens *tokens, struct token *token)
{
    pthread_mutex_lock(&tokens->lock);
    LIST_EACH(link, &tokens->passing) {
        struct token *each = CONTAINER_OF(link, struct token, link);
        if (tokens->passing.count >= PASSING_MAX && !token_is_live(each, token->record.created))
            forget(each);
    }
    if (tokens->passing.count >= PASSING_MAX)
        free(CONTAINER_OF(list_pop(&tokens->passing), struct token, link));
    list_append(&tokens->passing, &token->link);
    pthread_mutex_unlock(&tokens->lock);
}

/* With no server, no other thread reads them. */
static void end_token(struct control *control, struct token *token)
{
    if (control->tokens)
        pthread_mutex_lock(&control->tokens->lock);
    token->record.revoked = true;
    if (control->tokens)
        pthread_mutex_unlock(&control->tokens->lock);
}

struct token *change_login_offer(struct control *control, struct change *change, struct tokens *tokens,
                                 struct slice user, struct token_text *text)
{
    struct token *login = mint(control, change, TOKEN_LOGIN, user, LOGIN_TTL, text);
    if (login)
        add_passing(tokens, login);
    return login;
}

struct token *change_session_begin(struct control *control, struct change *change, struct tokens *tokens,
                                   struct token *login, struct token_text *text)
{
    struct token *session =
        mint(control, change, TOKEN_SESSION, slice_of(login->record.name), SESSION_TTL, text);
    if (!session)
        return NULL;
    if (!log_admin_action(control, token_actor(session).text,
                          (struct admin_action){ .action = "console.login", .target = session->record.name },
                          false, &change->error)) {
        change->result = CHANGE_FAILED;
        forget(session);
        return NULL;
    }
    end_token(control, login);
    add_passing(tokens, session);
    return session;
}

bool change_token_revoke(struct control *control, struct change *change, struct token *token)
{
    end_token(control, token);
    if (token->kind == TOKEN_NAMED) {
        store_begin(control->store);
        store_put_token(control->store, &token->record);
        bool ok = commit_restriction(
            control, change, (struct admin_action){ .action = "token.revoke", .target = token->record.name });
        revocations_add_token(control, &token->record);
        revocations_save(control, change, ok);
        return ok;
    }
    struct error error;
    if (!log_admin_action(control, change->actor,
                          (struct admin_action){ .action = "console.logout", .target = token->record.name },
                          true, &error))
        error_format(&change->warning, "%s, so this change will be logged once that is mended", error.text);
    return true;
}
