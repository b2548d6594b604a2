#include "keygate/policy/price.h"

#include "keygate/base/glob.h"
#include "keygate/policy/policy.h"

bool policy_has_prices(const struct policy *policy)
{
    return policy->prices.count + policy->listed_prices.count > 0;
}

const struct price *policy_price(const struct policy *policy, const char *model)
{
    for (size_t i = 0; model[0] && i < policy->prices.count; i++) {
        const struct written_price *written = policy->prices.items[i];
        for (size_t j = 0; j < written->models.count; j++) {
            if (glob_match_value(slice_of(written->models.items[j]), slice_of(model)))
                return &written->price;
        }
    }
    const struct table_entry *entry = table_find(&policy->listed_prices, slice_of(model));
    return entry ? &CONTAINER_OF(entry, struct listed_price, entry)->price : NULL;
}

uint64_t price_cost(const struct price *price, const struct token_usage *tokens)
{
    const struct token_prices *each =
        price->long_from > 0 && tokens->input > price->long_from ? &price->long_call : &price->usual;
    __extension__ typedef unsigned __int128 wide;
    wide cost = (wide)each->input * (tokens->input - tokens->cached - tokens->written) +
                (wide)each->cached * tokens->cached + (wide)each->written * tokens->written +
                (wide)each->output * tokens->output;
    cost = (cost + 999) / 1000;
    return cost < AMOUNT_MAX ? (uint64_t)cost : AMOUNT_MAX;
}
