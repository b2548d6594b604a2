/*
 * The requests that wait for a person. All are in the store, and the open ones are in memory too, where only
 * the control thread looks. What a waiting item holds never changes, so what a person saw is what they
 * approve.
 */
#pragma once

#include "keygate/base/view.h"
#include "keygate/control/changes.h"

enum { WAITING_MAX = 100 };

#define NO_SUCH_ITEM REFUSE(NO_SUCH_ITEM, "this sandbox has no such request")
#define REJECTED_BY_PERSON REFUSE(REJECTED, "a person rejected it")
#define NOW_MOCKED REFUSE(DENIED, "the policy now mocks it")

/*
 * A worker's task that adds an item to the inbox. The task's `text` is the summary, a JSON object, and its
 * `packed_request` is the request. If `is_queued`, the task is done once the item is stored, and its `id` is
 * then the item's. Otherwise it is done when a person has decided, and after a rejection its `text` is their
 * reason.
 */
struct approval_request {
    struct control_task control_task;
    bool is_queued;
    struct digest likeness; /* the same for a retry */
    char approver[ACTOR_SIZE];
};

/* NULL without memory. */
MUST_USE struct approval_request *approval_request_new(struct sandbox *sandbox);
/* A task that reads one of the sandbox's own items. Its `text` becomes the state and the result, as JSON. */
MUST_USE struct control_task *control_task_to_look_up(struct sandbox *sandbox, struct request_id id);

/* A request that waits for a person, or has been approved and is being sent. */
struct item {
    struct table_entry entry;
    struct link link, sandbox_link;
    struct item_record record;
    struct sandbox *sandbox;
    struct approval_request *approval_request; /* while its client waits */
    bool is_own_request;
    struct grant *grant; /* that was made with its approval, and ends if it is not sent after all; or NULL */
};

void inbox_free(struct control *control);
/*
 * Ends the items whose client has left, whose time is up, whose sandbox is revoked, or whose node has gone.
 */
void inbox_sweep(struct control *control);
/* The open item, or NULL. */
struct item *inbox_find(const struct control *control, const char *id);
/* When the item will stop waiting, or 0 if that is not known. */
millis item_expiry(const struct control *control, const struct item *item);

/* Reads one of an item's parts that is JSON. NULL if it has none, or it cannot be read. */
MUST_USE json_t *inbox_read_part(const struct control *control, const char *id, enum item_part part);
/* Sets `body`, `body_encoding` (text or base64) and `body_cut`. */
void inbox_set_body(json_t *object, struct slice body, bool is_cut);

/*
 * Approves a waiting item. `edit` is its text as a person has changed it, or has a NULL pointer. `*grant` is
 * a grant to make with the approval, or NULL; it is set to the one that was made, or NULL.
 */
MUST_USE bool change_item_approve(struct control *control, struct change *change, struct item *item,
                                  struct slice edit, const struct grant **grant);
/* Rejects a waiting item. The agent is told `reason`. */
MUST_USE bool change_item_reject(struct control *control, struct change *change, struct item *item,
                                 struct slice reason);
