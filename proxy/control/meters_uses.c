/* A use of a rule after it is charged: storing it, and giving it back. */
#include "meters_internal.h"

#include <stdlib.h>
#include <sys/eventfd.h>

uint64_t meter_stored_uses(const struct meter *meter)
{
    return meter->uses - size_min(meter->refunds, meter->uses);
}

void meter_note_unsaved(struct meters *meters, struct meter *meter)
{
    list_append(&meters->unsaved, &meter->link);
    eventfd_write(meters->bell, 1);
}

enum use_state meters_use_state(struct meters *meters, const struct receipt *receipt)
{
    pthread_mutex_lock(&meters->mutex);
    enum use_state state = receipt->use->state;
    pthread_mutex_unlock(&meters->mutex);
    return state;
}

static void let_go(struct meters *meters, struct use *use, bool refunds)
{
    if (use->is_saving) {
        use->is_refunded = true;
        return;
    }
    if (refunds && use->state == USE_STORED) {
        use->meter->refunds++;
        meter_note_unsaved(meters, use->meter);
    }
    list_remove(&use->link);
    free(use);
}

static void return_receipt(struct meters *meters, struct receipt *receipt, bool refunds)
{
    if (!receipt->use)
        return;
    pthread_mutex_lock(&meters->mutex);
    let_go(meters, receipt->use, refunds);
    pthread_mutex_unlock(&meters->mutex);
    receipt->use = NULL;
}

void meters_refund(struct meters *meters, struct receipt *receipt)
{
    return_receipt(meters, receipt, true);
}

void meters_release(struct meters *meters, struct receipt *receipt)
{
    return_receipt(meters, receipt, false);
}

uint64_t meters_uses(struct meters *meters, uint64_t sandbox_id, const char *rule)
{
    pthread_mutex_lock(&meters->mutex);
    const struct meter *meter = meter_for(meters, METER_USES, sandbox_id, rule);
    uint64_t uses = meter ? meter_stored_uses(meter) + meter->unsettled.count : 0;
    pthread_mutex_unlock(&meters->mutex);
    return uses;
}

bool meters_restore(struct meters *meters, uint64_t sandbox_id, const char *rule, uint64_t uses)
{
    pthread_mutex_lock(&meters->mutex);
    struct meter *meter = meter_for(meters, METER_USES, sandbox_id, rule);
    if (meter)
        meter->uses = uses;
    pthread_mutex_unlock(&meters->mutex);
    return meter != NULL;
}

/*
 * Other nodes may have spent uses since a request was charged, so only now is it known whether it is within
 * the limit.
 */
static void begin_saving(struct meter *meter)
{
    meter->saving_uses = meter_stored_uses(meter);
    meter->saving_refunds = meter->refunds;
    LIST_EACH(link, &meter->unsettled) {
        struct use *use = CONTAINER_OF(link, struct use, link);
        use->is_saving = meter->saving_uses < use->limit;
        meter->saving_uses += use->is_saving;
        if (!use->is_saving) {
            use->state = USE_OUTRUN;
            list_append(&meter->settled, link);
        }
    }
}

static void end_saving(struct meters *meters, struct meter *meter, bool ok)
{
    if (ok) {
        meter->uses = meter->saving_uses;
        meter->refunds -= meter->saving_refunds;
    }
    LIST_EACH(link, &meter->unsettled) {
        struct use *use = CONTAINER_OF(link, struct use, link);
        if (!use->is_saving)
            continue;
        use->is_saving = false;
        use->state = ok ? USE_STORED : USE_LOST;
        list_append(&meter->settled, link);
        if (use->is_refunded)
            let_go(meters, use, true);
    }
}

/* The lock is not held while the store writes, so uses that come meanwhile go in the next batch. */
bool meters_save(struct meters *meters, struct store *store, struct error *error)
{
    struct list batch = { 0 };
    eventfd_t rings;
    eventfd_read(meters->bell, &rings);
    pthread_mutex_lock(&meters->mutex);
    for (struct link *link; (link = list_pop(&meters->unsaved));) {
        struct meter *meter = CONTAINER_OF(link, struct meter, link);
        begin_saving(meter);
        list_append(&batch, &meter->saving_link);
    }
    pthread_mutex_unlock(&meters->mutex);
    if (batch.count == 0)
        return true;

    store_begin(store);
    LIST_EACH(link, &batch) {
        const struct meter *meter = CONTAINER_OF(link, struct meter, saving_link);
        store_put_uses(store, meter->key.sandbox_id, meter->key.name, meter->saving_uses);
    }
    bool ok = store_commit(store, error);

    pthread_mutex_lock(&meters->mutex);
    for (struct link *link; (link = list_pop(&batch));)
        end_saving(meters, CONTAINER_OF(link, struct meter, saving_link), ok);
    pthread_mutex_unlock(&meters->mutex);
    return ok;
}
