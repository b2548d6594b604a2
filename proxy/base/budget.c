#include "keygate/base/budget.h"

#include <time.h>

#define WEEK (7 * DAY)
#define FIRST_MONDAY (4 * DAY)

bool decimal_parse(struct slice text, uint64_t scale, uint64_t *value)
{
    uint64_t whole;
    if (!slice_to_number(slice_take_while(&text, ascii_is_digit), AMOUNT_MAX / scale, &whole))
        return false;
    *value = whole * scale;
    if (text.len == 0)
        return true;
    if (!slice_skip(&text, SLICE(".")) || text.len == 0 || !slice_all(text, ascii_is_digit))
        return false;
    for (size_t i = 0; i < text.len; i++) {
        scale /= 10;
        if (scale == 0 && text.ptr[i] != '0')
            return false;
        *value += (uint64_t)(text.ptr[i] - '0') * scale;
    }
    return *value <= AMOUNT_MAX;
}

static bool is_in_number(char c)
{
    return ascii_is_digit(c) || c == '.';
}

static uint64_t take_multiple(struct slice *rest)
{
    static const char letters[] = "kmb";
    uint64_t multiple = 1000;
    for (size_t i = 0; letters[i]; i++, multiple *= 1000) {
        if (slice_skip_nocase(rest, (struct slice){ &letters[i], 1 }))
            return multiple;
    }
    return 1;
}

static bool parse_amount(struct slice text, struct budget *budget)
{
    bool has_sign = slice_skip(&text, SLICE("$"));
    struct slice number = slice_take_while(&text, is_in_number);
    uint64_t multiple = take_multiple(&text);
    text = slice_trim(text);
    if (slice_equal_nocase(text, SLICE("usd")) || (has_sign && text.len == 0))
        budget->unit = UNIT_MONEY;
    else if (has_sign ||
             !(slice_equal_nocase(text, SLICE("tokens")) || slice_equal_nocase(text, SLICE("token"))))
        return false;
    return decimal_parse(number, multiple * (budget->unit == UNIT_MONEY ? DOLLAR : 1), &budget->limit);
}

static bool parse_period(struct slice text, millis *period)
{
    static const struct {
        const char *letter, *word;
        millis period;
    } names[] = { { "m", "minute", MINUTE },
                  { "h", "hour", HOUR },
                  { "d", "day", DAY },
                  { "w", "week", WEEK },
                  { "mo", "month", CALENDAR_MONTH } };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *period = names[i].period;
        if (slice_equal_nocase(text, slice_of(names[i].letter)) ||
            slice_equal_nocase(text, slice_of(names[i].word)))
            return true;
    }
    return duration_parse(text, period) && *period % SECOND == 0;
}

bool budget_parse(struct slice text, struct budget *budget, struct error *error)
{
    struct slice amount = text, period = text;
    bool has_period = slice_take_until(&period, '/', &amount);
    *budget = (struct budget){ .unit = UNIT_TOKENS, .period = FOR_LIFE };
    if (parse_amount(slice_trim(amount), budget) &&
        (!has_period || parse_period(slice_trim(period), &budget->period)))
        return true;
    return FAIL(
        error,
        "'%.*s' is not a budget, such as 2500 tokens, 2m tokens/d or 20 USD/month; write numbers without commas",
        SLICE_ARG(text));
}

void amount_write(enum budget_unit unit, uint64_t amount, struct buffer *out)
{
    uint64_t scale = unit == UNIT_MONEY ? DOLLAR : 1;
    buffer_add_number(out, amount / scale);
    if (amount % scale != 0)
        buffer_add_byte(out, '.');
    for (amount %= scale; amount > 0; amount %= scale) {
        scale /= 10;
        buffer_add_byte(out, (char)('0' + amount / scale));
    }
}

void amount_write_with_unit(enum budget_unit unit, uint64_t amount, struct buffer *out)
{
    amount_write(unit, amount, out);
    buffer_add_text(out, unit == UNIT_MONEY ? " USD" : " tokens");
}

json_t *amount_view(enum budget_unit unit, uint64_t amount)
{
    return unit == UNIT_MONEY ? json_real((double)amount / (double)DOLLAR) : json_integer((json_int_t)amount);
}

uint64_t amount_of_view(enum budget_unit unit, const json_t *view)
{
    double amount = json_number_value(view) * (unit == UNIT_MONEY ? (double)DOLLAR : 1) + 0.5;
    if (amount < 1)
        return 0;
    return amount < (double)AMOUNT_MAX ? (uint64_t)amount : AMOUNT_MAX;
}

void budget_write(const struct budget *budget, struct buffer *out)
{
    static const struct {
        char letter;
        millis length;
    } units[] = { { 'w', WEEK }, { 'd', DAY }, { 'h', HOUR }, { 'm', MINUTE }, { 's', SECOND } };
    amount_write_with_unit(budget->unit, budget->limit, out);
    if (budget->period == CALENDAR_MONTH)
        buffer_add_text(out, "/month");
    if (budget->period <= 0)
        return;
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && budget->period % units[i].length != 0)
        i++;
    buffer_add_byte(out, '/');
    if (budget->period != units[i].length || units[i].length == SECOND)
        buffer_add_number(out, (uint64_t)(budget->period / units[i].length));
    buffer_add_byte(out, units[i].letter);
}

static millis month_start(millis now, int months_later)
{
    time_t seconds = now / SECOND;
    struct tm date = { 0 };
    gmtime_r(&seconds, &date);
    return timegm(
               &(struct tm){ .tm_year = date.tm_year, .tm_mon = date.tm_mon + months_later, .tm_mday = 1 }) *
           SECOND;
}

millis budget_period_start(const struct budget *budget, millis now)
{
    if (budget->period == CALENDAR_MONTH)
        return month_start(now, 0);
    return now - (now - (budget->period % WEEK == 0 ? FIRST_MONDAY : 0)) % budget->period;
}

millis budget_renewal(const struct budget *budget, millis now)
{
    if (budget->period == FOR_LIFE)
        return NEVER;
    return budget->period == CALENDAR_MONTH ? month_start(now, 1)
                                            : budget_period_start(budget, now) + budget->period;
}

const struct budget *budgets_find(const struct budgets *budgets, const struct budget *like)
{
    for (size_t i = 0; i < budgets->count; i++) {
        if (budgets->items[i].unit == like->unit && budgets->items[i].period == like->period)
            return &budgets->items[i];
    }
    return NULL;
}

bool budgets_put(struct budgets *budgets, const struct budget *budget, struct error *error)
{
    const struct budget *old = budgets_find(budgets, budget);
    if (!old && budgets->count == BUDGETS_MAX)
        return FAIL(error, "there can be at most %d budgets in one place", BUDGETS_MAX);
    budgets->items[old ? (size_t)(old - budgets->items) : budgets->count++] = *budget;
    return true;
}

bool budgets_add(struct budgets *budgets, struct slice text, struct error *error)
{
    struct budget budget;
    if (!budget_parse(text, &budget, error))
        return false;
    if (budgets_find(budgets, &budget))
        return FAIL(error, "'%.*s' has the same unit and period as another budget here", SLICE_ARG(text));
    return budgets_put(budgets, &budget, error);
}

bool budgets_equal(const struct budgets *one, const struct budgets *other)
{
    for (size_t i = 0; i < one->count; i++) {
        const struct budget *like = budgets_find(other, &one->items[i]);
        if (!like || like->limit != one->items[i].limit || like->is_raised != one->items[i].is_raised)
            return false;
    }
    return one->count == other->count;
}

bool budgets_are_as_asked(const struct budgets *held, const struct budgets *asked)
{
    size_t found = 0;
    for (size_t i = 0; i < held->count; i++) {
        const struct budget *like = budgets_find(asked, &held->items[i]);
        if (!held->items[i].is_raised && (!like || like->limit != held->items[i].limit))
            return false;
        found += like != NULL;
    }
    return found == asked->count;
}

void budgets_pack(const struct budgets *budgets, struct buffer *out)
{
    for (size_t i = 0; i < budgets->count; i++) {
        buffer_add_text(out, budgets->items[i].is_raised ? "raised " : "");
        budget_write(&budgets->items[i], out);
        buffer_add_byte(out, '\n');
    }
}

bool budgets_unpack(struct slice text, struct budgets *budgets)
{
    struct error ignored;
    for (budgets->count = 0; text.len > 0;) {
        struct slice line = slice_next(&text, '\n');
        bool is_raised = slice_skip(&line, SLICE("raised "));
        if (!budgets_add(budgets, line, &ignored))
            return false;
        budgets->items[budgets->count - 1].is_raised = is_raised;
    }
    return true;
}
