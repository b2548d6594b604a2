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

/* In two parts, since trillionths of a dollar would overflow long before billionths do. */
static uint64_t cost_of(uint64_t tokens, uint64_t price)
{
    uint64_t whole;
    if (__builtin_mul_overflow(tokens, price / 1000, &whole) || whole > AMOUNT_MAX ||
        tokens > AMOUNT_MAX / 1000)
        return AMOUNT_MAX;
    return whole + (tokens * (price % 1000) + 999) / 1000;
}

uint64_t price_cost(const struct price *price, const struct token_usage *tokens)
{
    const struct token_prices *each =
        price->long_from > 0 && tokens->input > price->long_from ? &price->long_call : &price->usual;
    uint64_t cost = cost_of(tokens->input - tokens->cached - tokens->written, each->input) +
                    cost_of(tokens->cached, each->cached) + cost_of(tokens->written, each->written) +
                    cost_of(tokens->output, each->output);
    return size_min(cost, AMOUNT_MAX);
}
