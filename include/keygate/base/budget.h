/* A cap on tokens or money, such as `2m tokens/d` or `20 USD`. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/error.h"
#include "keygate/base/units.h"

#include <jansson.h>

enum budget_unit { UNIT_TOKENS, UNIT_MONEY, BUDGET_UNITS };

/* Money is counted in billionths of a US dollar. */
#define DOLLAR ((uint64_t)1000000000)

/* No amount is higher, so that the sum of two fits in the store's signed numbers. */
#define AMOUNT_MAX (1000000000 * DOLLAR)

#define FOR_LIFE ((millis)0)
#define CALENDAR_MONTH ((millis)-1)

struct budget {
    enum budget_unit unit;
    uint64_t limit;
    millis period;  /* a duration, FOR_LIFE or CALENDAR_MONTH */
    bool is_raised; /* a person has set it for one sandbox, in place of the profile's of the same kind */
};

enum { BUDGETS_MAX = 4 };

/* No two are of the same kind, which is a unit and a period. */
struct budgets {
    struct budget items[BUDGETS_MAX];
    size_t count;
};

MUST_USE bool budget_parse(struct slice text, struct budget *budget, struct error *error);
/* Appends the text that budget_parse() reads. */
void budget_write(const struct budget *budget, struct buffer *out);
/* Appends a number of tokens, or of dollars with no needless zeros. */
void amount_write(enum budget_unit unit, uint64_t amount, struct buffer *out);
/* The same, and then "tokens" or "USD". */
void amount_write_with_unit(enum budget_unit unit, uint64_t amount, struct buffer *out);
/* A number of tokens or dollars. */
json_t *amount_view(enum budget_unit unit, uint64_t amount);
/* Reads such a number back. Anything else, or one below zero, is 0. */
uint64_t amount_of_view(enum budget_unit unit, const json_t *view);
/* Reads a number such as 0.25 as that many times `scale`, which is a power of ten. It must come out whole. */
MUST_USE bool decimal_parse(struct slice text, uint64_t scale, uint64_t *value);

/* When the period around `now` began. Periods follow UTC, and weeks start on Monday. Not for FOR_LIFE. */
millis budget_period_start(const struct budget *budget, millis now);
/* When the next period begins, or NEVER. */
millis budget_renewal(const struct budget *budget, millis now);

/* The one of the same kind, or NULL. */
const struct budget *budgets_find(const struct budgets *budgets, const struct budget *like);
/* Adds a budget, in place of any of the same kind. */
MUST_USE bool budgets_put(struct budgets *budgets, const struct budget *budget, struct error *error);
/* Reads one budget, and adds it. It is an error if there is one of that kind. */
MUST_USE bool budgets_add(struct budgets *budgets, struct slice text, struct error *error);
bool budgets_equal(const struct budgets *one, const struct budgets *other);
/* Whether `held` is what was asked for, but for those that a person has raised since. */
bool budgets_are_as_asked(const struct budgets *held, const struct budgets *asked);
/* Appends them in the form that is stored. */
void budgets_pack(const struct budgets *budgets, struct buffer *out);
MUST_USE bool budgets_unpack(struct slice text, struct budgets *budgets);
