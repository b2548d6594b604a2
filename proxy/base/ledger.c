#include "keygate/base/ledger.h"

enum {
    GRAIN = 4096, /* so that small buffers come and go without touching shared counters */
    FREE_TO_GROW = 3,
    FREE_TO_START = 4,
    RESERVE_PART = 16, /* of the cap, in which nothing starts */
};

bool holding_set(struct holding *holding, size_t bytes)
{
    struct account *account = holding->account;
    size_t before = holding->bytes;
    bytes = (bytes + GRAIN - 1) / GRAIN * GRAIN;
    if (!account || bytes == before)
        return true;

    struct ledger *ledger = account->ledger; /* an empty account may be freed at once */
    uint64_t parts = account->sharers + 1;
    uint64_t change = (uint64_t)bytes - before; /* which wraps around to subtract */
    uint64_t total = atomic_fetch_add(&ledger->used, change) + change;
    uint64_t own = atomic_fetch_add(&account->used, change) + change;
    holding->bytes = bytes;
    if (bytes < before || total + FREE_TO_GROW * parts * own <= ledger->cap)
        return true;
    ledger->overdrafts++;
    return false;
}

uint64_t account_share(const struct account *account)
{
    return account->ledger->cap / (1 + FREE_TO_GROW * (account->sharers + 1));
}

void holding_set_sockets(struct holding *holding, size_t sockets)
{
    struct account *account = holding->account;
    uint64_t change = (uint64_t)sockets - holding->sockets;
    if (!account || change == 0)
        return;
    account->ledger->sockets += change;
    account->sockets += change;
    holding->sockets = sockets;
}

void holding_release(struct holding *holding)
{
    holding_set_sockets(holding, 0);
    holding_set(holding, 0);
    holding->account = NULL;
}

bool account_is_strained(const struct account *account)
{
    const struct ledger *ledger = account->ledger;
    uint64_t wanted = FREE_TO_START * (account->sharers + 1) * account->used;
    return ledger->used + wanted > ledger->cap - ledger->cap / RESERVE_PART;
}

bool account_is_out_of_sockets(const struct account *account)
{
    return account->ledger->sockets + account->sockets > account->ledger->sockets_cap;
}

bool account_is_low_on_sockets(const struct account *account)
{
    return account->ledger->sockets + 2 * account->sockets > account->ledger->sockets_cap;
}
