/*
 * The keys of the issuers that the policy trusts, and the check of their tokens. The control thread fetches
 * the keys, with requests that a worker sends. The admin thread checks tokens itself, so that a stranger's
 * junk never reaches the control thread.
 */
#pragma once

#include "keygate/control/tokens.h"

/* `changed` is called on the control thread after each attempt to fetch keys. NULL without memory. */
MUST_USE struct issuers *issuers_new(void (*changed)(void *context), void *context);
/* Logs the refusals that wait, and frees `control->issuers`. No other thread may be using it. */
void issuers_stop(struct control *control);
/* Starts the fetches that are due, and logs refusals. It does nothing unless the admin API is served. */
void issuers_advance(struct control *control);
/* After a reload: forgets the issuers that have gone or changed, and fetches the keys of all again. */
void issuers_follow_policy(struct control *control);
/* Appends a warning for each issuer whose keys could not be fetched. */
void issuers_view_warnings(struct control *control, json_t *warnings);

/* A token as a request shows it. */
struct shown_token {
    struct slice text;
    enum role role;   /* that it asks for; ROLES if any will do */
    millis logged_in; /* as the client tells it, which can only make the login older; or NEVER */
    /* NULL if it may not wait for keys. Otherwise 0 at first, and then kept from one try to the next, so that
     * it waits for only one fetch. */
    uint64_t *awaited_fetch;
    const char *peer; /* the client's address, for the log; NULL if a refusal is not to be logged */
};

enum token_verdict {
    TOKEN_TAKEN,
    TOKEN_REFUSED,
    TOKEN_AWAITS_KEYS, /* ask again once `changed` has been called */
    TOKEN_LACKS_KEYS,  /* the issuer cannot be reached */
};

/* Checks an issuer's token, and fills in `token` or `cause`. For the admin thread and the control thread. */
MUST_USE enum token_verdict issuers_admit(struct control *control, const struct shown_token *shown,
                                          struct token *token, struct error *cause);
