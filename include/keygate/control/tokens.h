/*
 * The tokens of the admin API over TCP. No worker reads them, so they change without suspending the workers.
 * They are checked in memory: a revocation stands even if the store fails, and a stranger's guess costs no
 * query.
 */
#pragma once

#include "keygate/control/changes.h"
#include "keygate/keys/oidc.h"
#include "keygate/store/tokens.h"

#include <pthread.h>

#define TOKEN_PREFIX "kg_admin_"
#define LOGIN_TTL (5 * MINUTE)
#define SESSION_TTL (12 * HOUR)

/* Only named tokens are stored. A login or a session has the name of the local user who asked for it.
 * An issuer's token is in no list: it is checked anew for each call. */
enum token_kind { TOKEN_NAMED, TOKEN_LOGIN, TOKEN_SESSION, TOKEN_OIDC };

struct token_actor {
    char text[sizeof "oidc::" + NAME_SIZE + OIDC_SUBJECT_MAX + sizeof " ()" + 254];
};

/* What an issuer has vouched for. Zeroed in any other token. */
struct token_identity {
    struct token_actor actor;
    char owner[NAME_SIZE];
    char mapping[NAME_SIZE]; /* the [identity] that fits */
    millis logged_in;
};

struct token {
    struct link link;
    enum token_kind kind;
    struct token_record record;
    struct token_identity identity;
    millis saved_use;
    struct expiry_seen expiry_seen;
};

/* A zeroed one is empty. */
struct tokens {
    struct list named, passing; /* `passing` has logins and sessions; both are oldest first */
    pthread_mutex_t lock;       /* the control thread takes it to change what tokens_copy_live() reads */
};

/* The token itself, which exists only on its way to whoever asked for it. */
struct token_text {
    char text[sizeof TOKEN_PREFIX + MINTED_LEN];
};

/* Reads the named tokens from the store. */
MUST_USE bool tokens_load(struct tokens *tokens, struct control *control, struct error *error);
/* Revokes, in memory, the developer tokens that were made for this owner before their revocation. */
void tokens_end_for_owner(struct tokens *tokens, const struct revoked_owner *owner);
/*
 * Revokes the tokens that the `revocations` file lists and the store still has as live. Call it after setting
 * `control->tokens`.
 */
MUST_USE bool tokens_repeat_revocations(struct control *control, struct error *error);
void tokens_free(struct tokens *tokens);

/* The token with this text, with or without its prefix, even if it has ended. NULL if there is none. */
struct token *tokens_find(const struct tokens *tokens, const struct store *store, struct slice text);
/* The named token with this name, even if it has ended. NULL if there is none. */
struct token *tokens_named(const struct tokens *tokens, const char *name);

/*
 * Copies the kind and rights of the named token or session with this text. False unless it is live. Any
 * thread may call it.
 */
MUST_USE bool tokens_copy_live(struct tokens *tokens, const struct store *store, struct slice text,
                               struct token *copy);

bool token_is_live(const struct token *token, millis now);
const char *token_state_name(const struct token *token, millis now);
/* The token's holder, as the audit log names them. */
struct token_actor token_actor(const struct token *token);
/* Stores each token's time of last use, about once a minute. */
void tokens_save_use(struct control *control);

/*
 * Creates a token with the name and rights in `wanted`. NULL on failure. The name of a token that has
 * ended may be used again.
 */
MUST_USE struct token *change_token_create(struct control *control, struct change *change,
                                           struct tokens *tokens, const struct token_record *wanted,
                                           millis ttl, struct token_text *text);
/* Creates a code that change_session_begin() accepts once. NULL on failure. */
MUST_USE struct token *change_login_offer(struct control *control, struct change *change,
                                          struct tokens *tokens, struct slice user, struct token_text *text);
/* Trades a login code for a session of the console. NULL on failure. */
MUST_USE struct token *change_session_begin(struct control *control, struct change *change,
                                            struct tokens *tokens, struct token *login,
                                            struct token_text *text);
/* Revokes a named token, a login or a session. */
MUST_USE bool change_token_revoke(struct control *control, struct change *change, struct token *token);
