/* What models cost, from the policy's [price] sections and its file of prices. */
#pragma once

#include "keygate/base/table.h"
#include "keygate/inspect/usage.h"

struct policy;

#define TOKEN_PRICE_MAX ((uint64_t)1000000000000)

/* Each is in trillionths of a US dollar for one token. */
struct token_prices {
    uint64_t input, output, cached, written;
};

struct price {
    struct token_prices usual;
    uint64_t long_from; /* a call with more input than this has the next prices; 0 if none has */
    struct token_prices long_call;
    uint64_t max_input, max_output; /* the model's limits in tokens; 0 if they are not known */
};

struct written_price {
    struct strings models; /* patterns */
    struct price price;
};

struct listed_price {
    struct table_entry entry;
    struct price price;
};

/* The end of a sentence about a budget in money. */
#define NEEDS_PRICES \
    "needs prices, or every call is refused: set 'prices' in [proxy], or add a [price] section"

bool policy_has_prices(const struct policy *policy);
/* NULL if the model has none. */
const struct price *policy_price(const struct policy *policy, const char *model);
/* In the unit of UNIT_MONEY, rounded up. */
uint64_t price_cost(const struct price *price, const struct token_usage *tokens);
