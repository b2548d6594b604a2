/* Requests that wait, or have waited, for a person; and the grants that approvals leave. */
#pragma once

#include "keygate/policy/grant.h"
#include "keygate/store/fleet.h"

/* An item is open while it is `waiting` or `sending`. `approved` is an ask whose client's request went on. An
 * `unknown` one may or may not have been sent. */
#define ITEM_STATES(X)      \
    X(WAITING, "waiting")   \
    X(SENDING, "sending")   \
    X(APPROVED, "approved") \
    X(SENT, "sent")         \
    X(UNKNOWN, "unknown")   \
    X(REJECTED, "rejected") \
    X(EXPIRED, "expired")   \
    X(WITHDRAWN, "withdrawn")

enum item_state {
#define X(name, word) ITEM_##name,
    ITEM_STATES(X)
#undef X
};

/* The state's word, as the API shows it. */
const char *item_state_name(enum item_state state);

struct item_record {
    struct request_id id;
    uint64_t sandbox_id;
    bool is_queued; /* or else its client waits */
    enum item_state state;
    struct digest fingerprint; /* keyed, and the same for a retry of the request */
    uint64_t size;
    millis created, decided;
    char decided_by[ACTOR_SIZE];
    bool is_edited;
    int status;              /* the origin's, or 0 */
    char node[NODE_ID_SIZE]; /* where its client waits, or which sends it; empty unless the store is shared */
};

/* What an item has beside its record. Each is encrypted. The two requests are packed requests, and a note is
 * text. */
enum item_part {
    PART_SUMMARY,
    PART_REQUEST,
    PART_EDITED_REQUEST,
    PART_EDITED_BRIEF,
    PART_RESPONSE,
    PART_NOTE
};

/* False if there is no memory. */
typedef bool item_visitor(void *context, const struct item_record *record);
typedef bool grant_visitor(void *context, const struct grant *grant);

/* Visits the items that are waiting or being sent, oldest first. */
MUST_USE bool store_each_open_item(struct store *store, item_visitor *visit, void *context,
                                   struct error *error);
/*
 * Visits up to `most` of the items that have ended, newest first. `owner` is that of their sandboxes, or NULL
 * for any.
 */
MUST_USE bool store_each_settled_item(struct store *store, const char *owner, size_t most,
                                      item_visitor *visit, void *context, struct error *error);
/* Reads one item. If there is none, the record's id is empty. */
MUST_USE bool store_get_item(struct store *store, const char *id, struct item_record *record,
                             struct error *error);
/* Appends one part of an item, decrypted, or nothing if it has no such part. */
MUST_USE bool store_get_part(struct store *store, const char *id, enum item_part part, struct buffer *out,
                             struct error *error);
/* Visits the grants of the sandbox `only`, or of all for 0, including those that have ended. */
MUST_USE bool store_each_grant(struct store *store, uint64_t only, grant_visitor *visit, void *context,
                               struct error *error);

/* Stores a new item. */
void store_add_item(struct store *store, const struct item_record *record);
/* Stores an item's new state. */
void store_update_item(struct store *store, const struct item_record *record);
/* Stores one part of an item. Empty content removes the part. */
void store_put_part(struct store *store, const char *id, enum item_part part, struct slice content);
/* Of a sandbox's items that ended with no person's decision, keeps only the newest. */
void store_trim_items(struct store *store, uint64_t sandbox_id, size_t kept);
/* Deletes the items that ended before that time. */
void store_forget_items(struct store *store, millis settled_before);

/* Stores a new grant, and sets its id. */
void store_add_grant(struct store *store, struct grant *grant);
/* Stores how many uses a grant has left, and whether it is revoked. */
void store_update_grant(struct store *store, const struct grant *grant, int64_t uses_left);
