/* Delivering notifications, one at a time and in order, signed as the Standard Webhooks specification says.
 */
#include "notify_internal.h"

#include "keygate/base/encoding.h"
#include "keygate/control/inbox.h"
#include "keygate/http/packed_request.h"
#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

#include <inttypes.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>

enum { QUEUED_MAX = 512, TRIES_MAX = 10, KEY_SIZE_MIN = 24 };

#define KEY_PREFIX "whsec_"

struct notification {
    struct link link;
    struct request_id subject;
    bool is_about_item, is_under_way;
    char id[40]; /* the same on each try */
    struct buffer body;
    unsigned tries;
    millis due;
};

static bool read_url(const struct webhook *webhook, struct buffer *text, struct slice *url,
                     struct error *error)
{
    if (!source_read(webhook->source, webhook->url, "notify", text, error))
        return false;
    *url = slice_trim(slice_first_line(buffer_slice(text)));
    return packed_request_can_address(*url) ||
           FAIL(error, "notify names %s, which holds no https:// or http:// URL", webhook->url);
}

static bool read_key(const struct home *home, const struct webhook *webhook, struct buffer *key,
                     struct error *error)
{
    struct file_path path = home_file(home, webhook->key ? webhook->key : HOME_NOTIFY_KEY);
    struct buffer text = { .sensitive = true };
    struct digest made;
    bool ok =
        (webhook->key || file_exists(path.text) || key_file_create(path.text, KEY_PREFIX, &made, error)) &&
        file_read(path.text, &text, error);
    explicit_bzero(&made, sizeof made);
    struct slice line = slice_trim(slice_first_line(buffer_slice(&text)));
    slice_skip(&line, SLICE(KEY_PREFIX));
    ok = ok &&
         ((base64_decode(line, key) && key->len >= KEY_SIZE_MIN) ||
          FAIL(error, "%s is not a key for notify: at least %d bytes in base64", path.text, KEY_SIZE_MIN));
    buffer_free(&text);
    return ok;
}

bool notify_check_url(const struct webhook *webhook, struct error *error)
{
    struct buffer text = { .sensitive = true };
    struct slice url;
    bool ok = read_url(webhook, &text, &url, error);
    buffer_free(&text);
    return ok;
}

bool notify_check_key(const struct home *home, const struct webhook *webhook, struct error *error)
{
    struct buffer key = { .sensitive = true };
    bool ok = read_key(home, webhook, &key, error);
    buffer_free(&key);
    return ok;
}

bool notify_check(const struct home *home, const struct webhook *webhook, struct error *error)
{
    return !webhook->url || (notify_check_url(webhook, error) && notify_check_key(home, webhook, error));
}

static bool write_signed(const struct notification *notification, struct slice url, struct slice key,
                         struct buffer *packed_request)
{
    struct slice body = buffer_slice(&notification->body);
    struct buffer text = { 0 }, signature = { 0 };
    struct digest mac;
    char time[24];
    snprintf(time, sizeof time, "%" PRId64, clock_wall() / SECOND);
    buffer_printf(&text, "%s.%s.%.*s", notification->id, time, SLICE_ARG(body));
    bool ok = !text.failed && HMAC(EVP_sha256(), key.ptr, (int)key.len, (const unsigned char *)text.data,
                                   text.len, (unsigned char *)mac.bytes, NULL);
    buffer_add_text(&signature, "v1,");
    if (ok)
        base64_encode(digest_slice(&mac), &signature);
    struct field fields[] = {
        { SLICE("Content-Type"), SLICE("application/json") },
        { SLICE("Webhook-Id"), slice_of(notification->id) },
        { SLICE("Webhook-Timestamp"), slice_of(time) },
        { SLICE("Webhook-Signature"), buffer_slice(&signature) },
    };
    ok = ok && !signature.failed &&
         packed_request_write_own("POST", url, (struct fields){ fields, COUNT_OF(fields) }, body,
                                  packed_request);
    buffer_free(&text);
    buffer_free(&signature);
    return ok;
}

static struct notification *first_of(const struct control *control)
{
    return control->notifications.first
               ? CONTAINER_OF(control->notifications.first, struct notification, link)
               : NULL;
}

static void drop_first(struct control *control)
{
    struct notification *notification =
        CONTAINER_OF(list_pop(&control->notifications), struct notification, link);
    buffer_free(&notification->body);
    free(notification);
}

static void try_later(struct control *control, bool is_hopeless, const char *cause)
{
    struct notification *notification = CONTAINER_OF(control->notifications.first, struct notification, link);
    notification->is_under_way = false;
    notification->due = clock_steady() + (SECOND << notification->tries) - SECOND / 2;
    if (++notification->tries < TRIES_MAX && !is_hopeless)
        return;
    notice("notify: gave up on the notification for request %s: %s", notification->subject.text, cause);
    drop_first(control);
}

static void on_returned(struct control *control, struct control_task *control_task)
{
    int status = CONTAINER_OF(control_task, struct own_request, control_task)->status;
    struct error cause;
    error_format(&cause, "the webhook answered %d", status);
    if (status / 100 == 2)
        drop_first(control);
    else
        try_later(control, status != 0 && status < 500 && status != 408 && status != 429,
                  status != 0 ? cause.text : control_task->refusal.cause);
    control_task_release(control_task);
    notify_tick(control);
}

static bool deliver(struct control *control, struct notification *notification, struct error *error)
{
    const struct webhook *webhook = &control->state.policy->settings.notify;
    struct own_request *own_request = control_task_new(sizeof *own_request, on_returned, control->state.own);
    if (!own_request)
        return FAIL(error, "out of memory");
    struct buffer text = { .sensitive = true }, key = text;
    struct slice url;
    bool ok =
        read_url(webhook, &text, &url, error) && read_key(&control->home, webhook, &key, error) &&
        (write_signed(notification, url, buffer_slice(&key), &own_request->control_task.packed_request) ||
         FAIL(error, "out of memory"));
    if (ok)
        control_send_own_request(control, own_request);
    control_task_release(&own_request->control_task);
    buffer_free(&text);
    buffer_free(&key);
    return ok;
}

void notify_tick(struct control *control)
{
    struct notification *next;
    struct error error;
    while (control->workers && (next = first_of(control)) && !next->is_under_way &&
           next->due <= clock_steady()) {
        if (!control->state.policy->settings.notify.url ||
            (next->is_about_item && !inbox_find(control, next->subject.text)))
            drop_first(control);
        else if (!(next->is_under_way = deliver(control, next, &error)))
            try_later(control, false, error.text);
    }
}

void notify_enqueue(struct control *control, json_t *message, struct request_id id, bool is_about_item)
{
    struct notification *notification =
        control->notifications.count < QUEUED_MAX ? calloc(1, sizeof *notification) : NULL;
    char chance[16];
    struct buffer body = { 0 };
    view_dump(message, JSON_COMPACT, &body);
    if (notification && !body.failed && RAND_bytes((unsigned char *)chance, sizeof chance) == 1) {
        *notification = (struct notification){
            .subject = id, .is_about_item = is_about_item, .id = "msg_", .body = body
        };
        hex_encode((struct slice){ chance, sizeof chance }, notification->id + strlen(notification->id));
        list_append(&control->notifications, &notification->link);
    } else {
        notice("notify: there is no room for the notification for request %s", id.text);
        buffer_free(&body);
        free(notification);
    }
    json_decref(message);
    notify_tick(control);
}

void notify_free(struct control *control)
{
    while (control->notifications.first)
        drop_first(control);
}
