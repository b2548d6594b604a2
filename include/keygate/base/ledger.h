/*
 * The memory that traffic holds, under one cap. Each sandbox has an account, which may grow only while it is
 * under a third of what is still free. So a lone account stops at a quarter of the cap, and the fuller the
 * ledger is, the smaller the accounts that still grow. Sockets are shared in the same way. Any thread may use
 * it.
 */
#pragma once

#include "keygate/base/compiler.h"

#include <stdatomic.h>

struct ledger {
    uint64_t cap;
    _Atomic uint64_t used;
    _Atomic uint64_t overdrafts;
    uint64_t sockets_cap;
    _Atomic uint64_t sockets;
};

struct account {
    struct ledger *ledger;
    _Atomic uint64_t used, sockets;
    size_t sharers; /* other accounts with which it splits one share evenly */
};

/* What one connection or exchange holds. Without an account, nothing is counted. */
struct holding {
    struct account *account;
    size_t bytes, sockets;
};

/* Notes what it holds now. False if that is more than before, and more than its account may have. */
bool holding_set(struct holding *holding, size_t bytes);
void holding_set_sockets(struct holding *holding, size_t sockets);
/* Takes it off its account, which it then forgets. */
void holding_release(struct holding *holding);

/* Whether it should start nothing new, so that what is under way has room to finish. */
bool account_is_strained(const struct account *account);
/* Whether it has more sockets than are still free; and more than half as many. */
bool account_is_out_of_sockets(const struct account *account);
bool account_is_low_on_sockets(const struct account *account);
