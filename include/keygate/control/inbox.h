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
 * Its `text` is the summary, a JSON object, and its `packed request` the request. For a queued request it is
 * done once that is stored, and its `id` is then the item's. Otherwise it is done when a person has decided,
 * and after a rejection its `text` is their reason.
 */
struct approval_request {
    struct control_task control_task;
    bool is_queued;
    struct digest likeness; /* the same for a retry */
    char approver[ACTOR_SIZE];
};

MUST_USE struct approval_request *approval_request_new(struct sandbox *sandbox);
/* For the sandbox's own item `id`. Its `text` becomes the state and the result, as JSON. */
MUST_USE struct control_task *control_task_to_look_up(struct sandbox *sandbox, struct request_id id);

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
/* Settles those whose client or time has gone, whose sandbox is revoked, or whose server has gone. */
void inbox_sweep(struct control *control);
/* The open item, or NULL. */
struct item *inbox_find(const struct control *control, const char *id);
/* When it will stop waiting, or 0 if that is not known. */
millis item_expiry(const struct control *control, const struct item *item);

/* A part that is JSON, or NULL if there is none or it cannot be read. */
MUST_USE json_t *inbox_read_part(const struct control *control, const char *id, enum item_part part);
/* Sets `body`, `body_encoding` (text or base64) and `body_cut`. */
void inbox_set_body(json_t *object, struct slice body, bool is_cut);

/* `edit` is the item's editable text as a person has changed it; its pointer is NULL if they have not.
 * `*grant` is one to make with the approval, or NULL; it becomes the one that was made, or NULL. */
MUST_USE bool change_item_approve(struct control *control, struct change *change, struct item *item,
                                  struct slice edit, const struct grant **grant);
MUST_USE bool change_item_reject(struct control *control, struct change *change, struct item *item,
                                 struct slice reason);
