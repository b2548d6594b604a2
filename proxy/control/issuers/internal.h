/* What the files that deal with issuers share. */
#pragma once

#include "keygate/control/issuers.h"

/* One issuer's keys. Its times are since boot. */
struct issuer_keys {
    struct link link;
    char name[NAME_SIZE];
    struct digest source; /* of the settings that say where the keys come from */
    struct oidc_keys keys;
    millis fetched; /* 0 if never */
    millis next_fetch;
    uint64_t fetch; /* the number of the one that is under way, or 0 */
    uint64_t fetches_ended;
    bool is_wanted;       /* a token has asked for a fetch that has not begun */
    millis asked_until;   /* grows with each such fetch, and so limits them */
    struct error problem; /* of the last fetch; or empty */
};

/* Refusals that wait to be logged. Anyone can cause one of an unsigned token, so those are counted apart. */
struct refusal_log {
    struct buffer lines;
    millis window;      /* when it began, since boot */
    unsigned counts[2]; /* in the window, by whether the signature was good */
};

struct issuers {
    pthread_mutex_t lock; /* for `keys` and `refusals` */
    struct list keys;
    struct refusal_log refusals;
    uint64_t fetches;
    void (*changed)(void *context);
    void *context;
};

/* keys.c. The keys that were fetched for these very settings, or NULL. Other threads need the lock. */
struct issuer_keys *issuer_keys_of(const struct issuers *issuers, const struct issuer *issuer);
/* With the lock. Whether a fetch is under way or has now been asked for. */
MUST_USE bool issuer_keys_ask(struct control *control, struct issuer_keys *keys);
/* Ends the fetch with this number, if anyone still waits for it. `document` is NULL after a failure. */
void issuer_keys_take(struct control *control, uint64_t fetch, const json_t *document, struct error *error);

/* fetch.c. It ends in issuer_keys_take(), at once or later. */
void issuer_fetch_start(struct control *control, const struct issuer *issuer, uint64_t fetch);

/* refusal_log.c. Any thread may call the first. `actor` is empty unless the signature was good. */
void refusal_log_add(struct issuers *issuers, const char *actor, const char *issuer, const char *peer,
                     const char *cause);
/* With `is_last`, it does not wait for the minute's end to say how many were left out. */
void refusal_log_write(struct control *control, bool is_last);
