#include "allowance.h"

#include "exchange_internal.h"

#include "keygate/inspect/git.h"

enum {
    BODIES_EACH = 4,             /* a sandbox may reserve this many times max_inspect */
    SMALL_BODY_MAX = 256 * 1024, /* max_memory alone limits how many of these are held */
    KEPT_FREE_OF_CHARGE = 8 * 1024,
    WAITERS_SEARCHED = 64,
};

static uint64_t max_inspect(const struct exchange *exchange)
{
    return gateway_settings(exchange->gateway)->max_inspect;
}

/* 0 if it needs no reservation yet. */
static size_t room_needed(const struct exchange *exchange)
{
    const struct request *request = exchange->request;
    bool is_length_known = request->length > 0 && (uint64_t)request->length <= max_inspect(exchange);
    size_t most = is_length_known ? (size_t)request->length : max_inspect(exchange);
    /* Of a push, usually only the first few lines are held. */
    bool will_be_large = is_length_known && most > SMALL_BODY_MAX && !git_path_is_push(request->path);
    return will_be_large || exchange->body.held.len > SMALL_BODY_MAX ? most : 0;
}

/*
 * What the sandbox may have reserved once this body has its room. Under a small max_memory that is less, so
 * that bodies wait instead of being cut, but one always fits. A body of unknown length reserves the most,
 * however slowly it comes, so those leave a part to the others.
 */
static uint64_t room_allowed(const struct exchange *exchange, size_t needed)
{
    uint64_t room =
        size_min(BODIES_EACH * max_inspect(exchange), account_share(&exchange->sandbox->account) / 2);
    if (exchange->request->length < 0)
        room -= room / BODIES_EACH;
    uint64_t own = needed + exchange->allowance.kept;
    return room > own ? room : own;
}

bool allowance_reserve(struct exchange *exchange)
{
    size_t needed = room_needed(exchange);
    if (needed == 0 || exchange->allowance.reserved > 0)
        return true;
    if (!load_reserve_held_bytes(&exchange->sandbox->load, needed, room_allowed(exchange, needed)))
        return false;
    exchange->allowance.reserved = needed;
    return true;
}

/* Those that this misses, on another worker or far down the list, are woken by the next tick. */
static void wake_next(const struct exchange *exchange)
{
    struct link *link = exchange->gateway->awaiting_room.first;
    for (int searched = 0; link && searched < WAITERS_SEARCHED; searched++, link = link->next) {
        if (CONTAINER_OF(link, struct exchange, allowance.look_again.link)->sandbox == exchange->sandbox) {
            list_append(&exchange->gateway->loop->tasks[STAGE_WORK], link);
            return;
        }
    }
}

static void look_again(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, allowance.look_again);
    share_enter(exchange->gateway->loop, exchange_share(exchange));
    if (!allowance_reserve(exchange)) {
        list_append(&exchange->gateway->awaiting_room, &task->link);
        return;
    }
    wake_next(exchange); /* there may be room for more */
    exchange_go(exchange, STEP_DECIDE);
}

enum step step_await_room(struct exchange *exchange)
{
    exchange->allowance.look_again.run = look_again;
    list_append(&exchange->gateway->awaiting_room, &exchange->allowance.look_again.link);
    return STEP_WAIT;
}

void allowance_reduce(struct exchange *exchange, size_t bytes)
{
    struct allowance *allowance = &exchange->allowance;
    task_cancel(&allowance->look_again);
    if (allowance->reserved <= bytes)
        return;
    load_remove_held_bytes(&exchange->sandbox->load, allowance->reserved - bytes);
    allowance->reserved = bytes;
    wake_next(exchange);
}

bool allowance_keep(struct exchange *exchange, size_t kept, uint64_t least)
{
    struct allowance *allowance = &exchange->allowance;
    if (kept <= KEPT_FREE_OF_CHARGE || kept <= allowance->kept)
        return true;
    uint64_t total = load_add_held_bytes(&exchange->sandbox->load, kept - allowance->kept);
    allowance->kept = kept;
    /* This cannot wait, so it has some room that reservations never take. */
    allowance->keeps_too_much = total > least && total > (BODIES_EACH + 1) * max_inspect(exchange);
    return !allowance->keeps_too_much;
}

void allowance_free(struct exchange *exchange)
{
    if (exchange->allowance.kept > 0)
        load_remove_held_bytes(&exchange->sandbox->load, exchange->allowance.kept);
}
