/* Requests that wait, or have waited, for a person; and the grants that approvals leave. */
#pragma once

#include "keygate/policy/grant.h"
#include "keygate/store/fleet.h"

/* The first two are open. `approved` is an ask that went on; `unknown` may or may not have been sent. */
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

/* Oldest first. */
MUST_USE bool store_each_open_item(struct store *store, item_visitor *visit, void *context,
                                   struct error *error);
/* Newest first. `owner` is that of their sandboxes, or NULL for any. */
MUST_USE bool store_each_settled_item(struct store *store, const char *owner, size_t most,
                                      item_visitor *visit, void *context, struct error *error);
/* If there is none, the record's id is empty. */
MUST_USE bool store_get_item(struct store *store, const char *id, struct item_record *record,
                             struct error *error);
/* Appends nothing if there is none. */
MUST_USE bool store_get_part(struct store *store, const char *id, enum item_part part, struct buffer *out,
                             struct error *error);
/* `only` is a sandbox's id, or 0. Those that have ended come too. */
MUST_USE bool store_each_grant(struct store *store, uint64_t only, grant_visitor *visit, void *context,
                               struct error *error);

/* The rest are writes. */
void store_add_item(struct store *store, const struct item_record *record);
void store_update_item(struct store *store, const struct item_record *record);
/* With no content, it removes the part. */
void store_put_part(struct store *store, const char *id, enum item_part part, struct slice content);
/* Of a sandbox's items that ended with no person's decision, keeps only the newest. */
void store_trim_items(struct store *store, uint64_t sandbox_id, size_t kept);
void store_forget_items(struct store *store, millis settled_before);

/* Sets the grant's id. */
void store_add_grant(struct store *store, struct grant *grant);
void store_update_grant(struct store *store, const struct grant *grant, int64_t uses_left);
