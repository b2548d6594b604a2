/*
 * What lets someone use the admin API over TCP. No worker reads these, so a change to them
 * needs no hold on the workers. They are judged from memory: a revocation stands even if the store fails, and
 * a stranger's guess costs no query.
 */
#pragma once

#include "keygate/control/changes.h"
#include "keygate/store/tokens.h"

#include <pthread.h>

#define TOKEN_PREFIX "kg_admin_"
#define LOGIN_TTL (5 * MINUTE)
#define SESSION_TTL (12 * HOUR)

/* Only named tokens are stored. The other two bear the name of the local user who asked for the login. */
enum token_kind { TOKEN_NAMED, TOKEN_LOGIN, TOKEN_SESSION };

struct token {
    struct link link;
    enum token_kind kind;
    struct token_record record;
    millis saved_use;
    struct expiry_seen expiry_seen;
};

/* A zeroed one is empty. */
struct tokens {
    struct list named, passing; /* the second has logins and sessions; both are oldest first */
    pthread_mutex_t lock;       /* the control thread takes it to change what tokens_copy_live() reads */
};

/* The token itself, which exists only on its way to whoever asked for it. */
struct token_text {
    char text[sizeof TOKEN_PREFIX + MINTED_LEN];
};

struct token_actor {
    char text[sizeof "console:" + NAME_SIZE];
};

MUST_USE bool tokens_load(struct tokens *tokens, struct store *store, struct error *error);
/* Once the control has its tokens: revokes again those that the `revocations` file has and the store lacks.
 */
MUST_USE bool tokens_repeat_revocations(struct control *control, struct error *error);
void tokens_free(struct tokens *tokens);

/* Both give NULL if there is none, and also find one that has ended. The prefix may be left out. */
struct token *tokens_find(const struct tokens *tokens, const struct store *store, struct slice text);
struct token *tokens_named(const struct tokens *tokens, const char *name);

/* For any thread: the kind, role and scope of a named token or a session that works at this moment. */
MUST_USE bool tokens_copy_live(struct tokens *tokens, const struct store *store, struct slice text,
                               struct token *copy);

bool token_is_live(const struct token *token, millis now);
const char *token_state_name(const struct token *token, millis now);
bool token_lists_profile(const struct token *token, const char *profile);
/* Its holder, as the audit log names them. */
struct token_actor token_actor(const struct token *token);
/* Stores each one's last use, about once a minute. */
void tokens_save_use(struct control *control);

/* The changes that make a token return it, or NULL. A name is free again once its token has ended. The first
 * reads the name, role and scope from `wanted`. */
MUST_USE struct token *change_token_create(struct control *control, struct change *change,
                                           struct tokens *tokens, const struct token_record *wanted,
                                           millis ttl, struct token_text *text);
/* A code that change_session_begin() takes once. */
MUST_USE struct token *change_login_offer(struct control *control, struct change *change,
                                          struct tokens *tokens, struct slice user, struct token_text *text);
MUST_USE struct token *change_session_begin(struct control *control, struct change *change,
                                            struct tokens *tokens, struct token *login,
                                            struct token_text *text);
/* Of any kind. */
MUST_USE bool change_token_revoke(struct control *control, struct change *change, struct token *token);
