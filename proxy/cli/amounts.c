#include "amounts.h"

#include "keygate/base/budget.h"

#include <stdio.h>

struct phrase dollars_phrase(const json_t *dollars)
{
    struct phrase phrase;
    uint64_t amount = amount_of_view(UNIT_MONEY, dollars);
    int places = 2;
    for (uint64_t unit = DOLLAR / 100; unit > 1 && amount % unit != 0 && amount < 100 * unit; unit /= 10)
        places++;
    snprintf(phrase.text, sizeof phrase.text, "%.*f USD", places, (double)amount / (double)DOLLAR);
    return phrase;
}

struct phrase cost_phrase(const json_t *sum)
{
    if (number_at(sum, "unpriced") == number_at(sum, "calls"))
        return (struct phrase){ "no price" };
    struct phrase phrase = dollars_phrase(json_object_get(sum, "cost"));
    size_t len = strlen(phrase.text);
    if (number_at(sum, "unpriced") > 0)
        snprintf(phrase.text + len, sizeof phrase.text - len, " + %lld unpriced", number_at(sum, "unpriced"));
    return phrase;
}

struct phrase budget_phrase(const json_t *budget, const char *key)
{
    struct phrase phrase;
    if (text_is(budget, "unit", "USD"))
        return dollars_phrase(json_object_get(budget, key));
    snprintf(phrase.text, sizeof phrase.text, "%lld tokens", number_at(budget, key));
    return phrase;
}
