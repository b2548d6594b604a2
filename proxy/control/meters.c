/* Counting requests against rates and uses, and denials towards quarantine. */
#include "meters_internal.h"

#include "keygate/base/invariant.h"
#include "keygate/control/sandbox.h"
#include "keygate/keys/swap.h"
#include "keygate/os/spawn.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct meters *meters_new(void)
{
    struct meters *meters = calloc(1, sizeof *meters);
    if (meters && (meters->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) >= 0) {
        pthread_mutex_init(&meters->mutex, NULL);
        return meters;
    }
    free(meters);
    return NULL;
}

static void drop(struct meters *meters, struct meter *meter)
{
    table_remove(&meters->table, &meter->entry);
    list_remove(&meter->link);
    list_append_all(&meter->settled, &meter->unsettled);
    for (struct link *link; (link = list_pop(&meter->settled));)
        free(CONTAINER_OF(link, struct use, link));
    buffer_free(&meter->times);
    free(meter);
}

void meters_free(struct meters *meters)
{
    if (!meters)
        return;
    for (struct table_entry *next = table_walk(&meters->table, NULL), *entry; (entry = next);) {
        next = table_walk(&meters->table, entry);
        drop(meters, CONTAINER_OF(entry, struct meter, entry));
    }
    table_free(&meters->table);
    close(meters->bell);
    pthread_mutex_destroy(&meters->mutex);
    free(meters);
}

int meters_bell(const struct meters *meters)
{
    return meters->bell;
}

static struct slice key_slice(const struct meter_key *key)
{
    return (struct slice){ (const char *)key, offsetof(struct meter_key, name) + strlen(key->name) };
}

struct meter *meter_for(struct meters *meters, uint64_t kind, uint64_t sandbox_id, const char *name)
{
    struct meter_key key = { sandbox_id, kind, "" };
    if (!slice_to_string(slice_of(name), key.name, sizeof key.name))
        return NULL;
    struct table_entry *entry = table_find(&meters->table, key_slice(&key));
    struct meter *meter = entry ? CONTAINER_OF(entry, struct meter, entry) : calloc(1, sizeof *meter);
    if (entry)
        meter->times.failed = false; /* one failed allocation must not stop the meter for good */
    if (meter && !entry) {
        *meter = (struct meter){ .key = key, .times.cap = 4 * sizeof(millis) * RATE_COUNT_MAX };
        table_add(&meters->table, &meter->entry, key_slice(&meter->key));
        if (kind < METER_USES)
            list_append(&meters->recent, &meter->link);
    }
    return meter;
}

static millis time_at(const struct meter *meter, size_t index)
{
    millis time;
    memcpy(&time, buffer_slice(&meter->times).ptr + index * sizeof time, sizeof time);
    return time;
}

/* How long until the period has room for one more event; 0 if it has now. */
static millis wait_for_room(struct meter *meter, struct rate rate, millis now)
{
    while (meter->times.len > 0 && time_at(meter, 0) + rate.period <= now)
        buffer_consume(&meter->times, sizeof(millis));
    size_t count = meter->times.len / sizeof(millis);
    return count < rate.count ? 0 : time_at(meter, count - rate.count) + rate.period - now;
}

static void add_event(struct meters *meters, struct meter *meter, struct rate rate, millis now)
{
    buffer_add(&meter->times, (struct slice){ (const char *)&now, sizeof now });
    meter->empty_at = now + rate.period;
    list_append(&meters->recent, &meter->link);
}

struct rated {
    struct meter *meter;
    struct rate rate;
    const char *cause;
};

static size_t list_rates(struct meters *meters, const struct bill *bill,
                         struct rated rated[1 + SWAP_USES_MAX])
{
    size_t count = 0;
    if (bill->rule && bill->rule->limits.rate.count > 0)
        rated[count++] =
            (struct rated){ meter_for(meters, METER_RATE, bill->sandbox_id, bill->rule->name),
                            bill->rule->limits.rate, "this sandbox has reached the rule's rate" };
    for (size_t i = 0; i < size_min(bill->credentials.count, SWAP_USES_MAX); i++) {
        const struct credential *credential = bill->credentials.items[i];
        if (credential->rate.count > 0)
            rated[count++] =
                (struct rated){ meter_for(meters, METER_RATE, 0, credential->name), credential->rate,
                                "its key has reached its rate, which all sandboxes share" };
    }
    return count;
}

static struct refusal settle(struct meters *meters, const struct bill *bill, millis now, bool pays,
                             struct receipt *receipt)
{
    unsigned max_uses = bill->rule ? bill->rule->limits.max_uses : 0;
    struct meter *use = max_uses ? meter_for(meters, METER_USES, bill->sandbox_id, bill->rule->name) : NULL;
    if (max_uses && (!use || meter_stored_uses(use) + use->unsettled.count >= max_uses))
        return use ? OVER_MAX_USES : OUT_OF_MEMORY;

    struct rated rated[1 + SWAP_USES_MAX];
    struct refusal refusal = NO_REFUSAL;
    size_t count = list_rates(meters, bill, rated);
    for (size_t i = 0; i < count; i++) {
        if (!rated[i].meter || !buffer_reserve(&rated[i].meter->times, sizeof now))
            return OUT_OF_MEMORY;
        millis wait = wait_for_room(rated[i].meter, rated[i].rate, now);
        if (wait > receipt->retry_after) {
            receipt->retry_after = wait;
            refusal = REFUSE(RATE_LIMITED, rated[i].cause);
        }
    }
    if (refusal.code || !pays)
        return refusal;
    if (use && !(receipt->use = malloc(sizeof *receipt->use)))
        return OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++)
        add_event(meters, rated[i].meter, rated[i].rate, now);
    if (use) {
        *receipt->use = (struct use){ .meter = use, .limit = max_uses };
        list_append(&use->unsettled, &receipt->use->link);
        meter_note_unsaved(meters, use);
    }
    return NO_REFUSAL;
}

static struct refusal settle_locked(struct meters *meters, const struct bill *bill, millis now, bool pays,
                                    struct receipt *receipt)
{
    bool is_limited = rule_counts_requests(bill->rule);
    for (size_t i = 0; i < bill->credentials.count; i++)
        is_limited |= bill->credentials.items[i]->rate.count > 0;
    *receipt = (struct receipt){ 0 };
    if (!is_limited)
        return NO_REFUSAL;
    pthread_mutex_lock(&meters->mutex);
    struct refusal refusal = settle(meters, bill, now, pays, receipt);
    pthread_mutex_unlock(&meters->mutex);
    return refusal;
}

struct refusal meters_quote(struct meters *meters, const struct bill *bill, millis now,
                            struct receipt *receipt)
{
    return settle_locked(meters, bill, now, false, receipt);
}

struct refusal meters_charge(struct meters *meters, const struct bill *bill, millis now,
                             struct receipt *receipt)
{
    return settle_locked(meters, bill, now, true, receipt);
}

uint64_t meters_count_replay(struct meters *meters, uint64_t sandbox_id, const char *rule, size_t entry)
{
    pthread_mutex_lock(&meters->mutex);
    struct meter *meter = meter_for(meters, METER_REPLAYS + entry, sandbox_id, rule);
    uint64_t before = meter ? meter->uses++ : 0;
    pthread_mutex_unlock(&meters->mutex);
    return before;
}

bool meters_count_denial(struct meters *meters, struct sandbox *sandbox, uint64_t sandbox_id,
                         struct rate limit, millis now)
{
    pthread_mutex_lock(&meters->mutex);
    struct meter *meter = meter_for(meters, METER_DENIALS, sandbox_id, "");
    bool reached = false;
    if (meter && !meter->offender) {
        add_event(meters, meter, limit, now);
        reached = wait_for_room(meter, limit, now) > 0;
    }
    if (reached) {
        sandbox_hold(sandbox);
        meter->offender = sandbox;
        list_append(&meters->offenders, &meter->link);
        eventfd_write(meters->bell, 1);
    }
    pthread_mutex_unlock(&meters->mutex);
    return reached;
}

struct sandbox *meters_take_offender(struct meters *meters)
{
    INVARIANT(thread_is_main());
    pthread_mutex_lock(&meters->mutex);
    struct meter *meter =
        meters->offenders.first ? CONTAINER_OF(meters->offenders.first, struct meter, link) : NULL;
    struct sandbox *offender = meter ? meter->offender : NULL;
    if (meter)
        drop(meters, meter);
    pthread_mutex_unlock(&meters->mutex);
    return offender;
}

void meters_forget(struct meters *meters, bool (*is_known)(void *context, uint64_t sandbox_id), void *context)
{
    pthread_mutex_lock(&meters->mutex);
    for (struct table_entry *next = table_walk(&meters->table, NULL), *entry; (entry = next);) {
        struct meter *meter = CONTAINER_OF(entry, struct meter, entry);
        next = table_walk(&meters->table, entry);
        if (meter->key.kind >= METER_USES && meter->unsettled.count + meter->settled.count == 0 &&
            !is_known(context, meter->key.sandbox_id))
            drop(meters, meter);
    }
    pthread_mutex_unlock(&meters->mutex);
}

void meters_sweep(struct meters *meters, millis now)
{
    pthread_mutex_lock(&meters->mutex);
    LIST_EACH(link, &meters->recent) {
        struct meter *meter = CONTAINER_OF(link, struct meter, link);
        if (meter->empty_at > now)
            break;
        drop(meters, meter);
    }
    pthread_mutex_unlock(&meters->mutex);
}
