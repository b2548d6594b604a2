/* Which keys each issuer has, and when they are fetched again. */
#include "internal.h"

#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

#include <stdio.h>
#include <stdlib.h>

#define RETRY_AFTER (15 * SECOND)
/* Tokens with unknown keys cause a few fetches at once, and then one in each interval. */
#define ASKING_INTERVAL (10 * SECOND)
#define ASKING_BURST (3 * ASKING_INTERVAL)

struct issuers *issuers_new(void (*changed)(void *context), void *context)
{
    struct issuers *issuers = malloc(sizeof *issuers);
    if (issuers)
        *issuers =
            (struct issuers){ .lock = PTHREAD_MUTEX_INITIALIZER, .changed = changed, .context = context };
    return issuers;
}

static void forget(struct issuer_keys *keys)
{
    list_remove(&keys->link);
    oidc_keys_free(&keys->keys);
    free(keys);
}

void issuers_stop(struct control *control)
{
    struct issuers *issuers = control->issuers;
    if (!issuers)
        return;
    refusal_log_write(control, true);
    LIST_EACH(link, &issuers->keys)
        forget(CONTAINER_OF(link, struct issuer_keys, link));
    free(issuers);
    control->issuers = NULL;
}

static struct digest source_of(const struct issuer *issuer)
{
    const char *const settings[] = { issuer->name, issuer->url, issuer->jwks_url, issuer->jwks_file,
                                     issuer->ca };
    struct digest digest = { { 0 } };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        digest = hmac(&digest, "setting", slice_of(settings[i]));
    return digest;
}

struct issuer_keys *issuer_keys_of(const struct issuers *issuers, const struct issuer *issuer)
{
    struct digest source = source_of(issuer);
    LIST_EACH(link, &issuers->keys) {
        struct issuer_keys *keys = CONTAINER_OF(link, struct issuer_keys, link);
        if (slice_equal(digest_slice(&keys->source), digest_slice(&source)))
            return keys;
    }
    return NULL;
}

/* NULL if the policy no longer has it. */
static const struct issuer *issuer_of(const struct control *control, const struct issuer_keys *keys)
{
    const struct identities *identities = &control->state.policy->identities;
    for (size_t i = 0; i < identities->issuers.count; i++) {
        if (issuer_keys_of(control->issuers, identities->issuers.items[i]) == keys)
            return identities->issuers.items[i];
    }
    return NULL;
}

/* With the lock. NULL without memory. */
static struct issuer_keys *add(struct issuers *issuers, const struct issuer *issuer)
{
    struct issuer_keys *keys = calloc(1, sizeof *keys);
    if (keys) {
        snprintf(keys->name, NAME_SIZE, "%s", issuer->name);
        keys->source = source_of(issuer);
        list_append(&issuers->keys, &keys->link);
    }
    return keys;
}

static void fetch_if_due(struct control *control, const struct issuer *issuer)
{
    struct issuers *issuers = control->issuers;
    uint64_t fetch = 0;
    pthread_mutex_lock(&issuers->lock);
    struct issuer_keys *keys = issuer_keys_of(issuers, issuer);
    if (!keys)
        keys = add(issuers, issuer);
    if (keys && keys->fetch == 0 && (keys->is_wanted || clock_since_boot() >= keys->next_fetch)) {
        fetch = keys->fetch = ++issuers->fetches;
        keys->is_wanted = false;
    }
    pthread_mutex_unlock(&issuers->lock);
    if (fetch)
        issuer_fetch_start(control, issuer, fetch);
}

void issuers_advance(struct control *control)
{
    if (!control->issuers || !control->workers)
        return;
    const struct identities *identities = &control->state.policy->identities;
    for (size_t i = 0; i < identities->issuers.count; i++)
        fetch_if_due(control, identities->issuers.items[i]);
    refusal_log_write(control, false);
}

void issuers_follow_policy(struct control *control)
{
    struct issuers *issuers = control->issuers;
    if (!issuers)
        return;
    pthread_mutex_lock(&issuers->lock);
    LIST_EACH(link, &issuers->keys) {
        struct issuer_keys *keys = CONTAINER_OF(link, struct issuer_keys, link);
        keys->is_wanted = true;
        if (!issuer_of(control, keys))
            forget(keys);
    }
    pthread_mutex_unlock(&issuers->lock);
    issuers_advance(control);
    issuers->changed(issuers->context);
}

static void run_asked(struct control *control, struct control_task *task)
{
    issuers_advance(control);
    control_task_finish(task, NO_REFUSAL);
}

bool issuer_keys_ask(struct control *control, struct issuer_keys *keys)
{
    millis now = clock_since_boot(), until = millis_max(keys->asked_until, now) + ASKING_INTERVAL;
    if (keys->fetch || keys->is_wanted)
        return true;
    struct control_task *task =
        until - now <= ASKING_BURST ? control_task_new(sizeof *task, run_asked, NULL) : NULL;
    if (!task)
        return false;
    keys->asked_until = until;
    keys->is_wanted = true;
    task_queues_post(&control->state.task_queues, QUEUE_CONTROL_TASKS, task);
    control_task_release(task);
    return true;
}

static struct issuer_keys *waiting_for(const struct issuers *issuers, uint64_t fetch)
{
    for (struct link *link = issuers ? issuers->keys.first : NULL; link; link = link->next) {
        if (CONTAINER_OF(link, struct issuer_keys, link)->fetch == fetch)
            return CONTAINER_OF(link, struct issuer_keys, link);
    }
    return NULL;
}

/* A set with no key in it is taken too: that is how an issuer withdraws its last one. */
void issuer_keys_take(struct control *control, uint64_t fetch, const json_t *document, struct error *error)
{
    struct issuers *issuers = control->issuers;
    struct issuer_keys *keys = waiting_for(issuers, fetch);
    const struct issuer *issuer = keys ? issuer_of(control, keys) : NULL;
    if (!issuer)
        return;
    struct oidc_keys fresh = { .count = 0 };
    bool is_read = document && oidc_keys_read(document, &fresh, error);
    bool ok =
        is_read && (fresh.count > 0 || FAIL(error, "the key set has no signing key that keygate can use"));
    if (!ok && !keys->problem.text[0] && !control->state.draining)
        notice("warning: cannot get the keys of issuer '%s': %s", keys->name, error->text);
    else if (ok && keys->problem.text[0])
        notice("the keys of issuer '%s' can be had again", keys->name);

    millis now = clock_since_boot();
    pthread_mutex_lock(&issuers->lock);
    if (is_read) {
        oidc_keys_free(&keys->keys);
        keys->keys = fresh;
        keys->fetched = now;
    }
    keys->problem = ok ? (struct error){ "" } : *error;
    keys->next_fetch = now + (ok ? issuer->refresh : millis_min(issuer->refresh, RETRY_AFTER));
    keys->fetch = 0;
    keys->fetches_ended++;
    pthread_mutex_unlock(&issuers->lock);
    issuers->changed(issuers->context);
}

void issuers_view_warnings(struct control *control, json_t *warnings)
{
    for (struct link *link = control->issuers ? control->issuers->keys.first : NULL; link;
         link = link->next) {
        const struct issuer_keys *keys = CONTAINER_OF(link, struct issuer_keys, link);
        struct error warning;
        if (!keys->problem.text[0])
            continue;
        error_format(&warning, "cannot get the keys of issuer '%s': %s", keys->name, keys->problem.text);
        json_array_append_new(warnings, view_text(slice_of(warning.text)));
    }
}
