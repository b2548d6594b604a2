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

/* The most bytes that it can hold, which is when no other account holds any. */
uint64_t account_share(const struct account *account);

/* What one connection or exchange holds. Without an account, nothing is counted. */
struct holding {
    struct account *account;
    size_t bytes, sockets;
};

/* Records that the holder now has `bytes`. False if that is a rise, and takes its account past its share. */
bool holding_set(struct holding *holding, size_t bytes);
/* Records that the holder now has this many sockets. */
void holding_set_sockets(struct holding *holding, size_t sockets);
/* Takes the holder's bytes and sockets off its account, and detaches it from the account. */
void holding_release(struct holding *holding);

/* Whether the account should start nothing new, so that what is under way has room to finish. */
bool account_is_strained(const struct account *account);
/* Whether the account has more sockets than the ledger has free. */
bool account_is_out_of_sockets(const struct account *account);
/* Whether the account has more than half as many sockets as the ledger has free. */
bool account_is_low_on_sockets(const struct account *account);
