/* Tokens and money in words for people. */
#pragma once

#include "print.h"

/* Dollars to the cent or, below one dollar, to the first few digits. */
struct phrase dollars_phrase(const json_t *dollars);
/* The `cost` of a sum of usage, as in "1.25 USD". It says if calls have no price. */
struct phrase cost_phrase(const json_t *sum);
/* A member of a budget's view, such as `spent`, with its unit. */
struct phrase budget_phrase(const json_t *budget, const char *key);
