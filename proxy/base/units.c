#include "keygate/base/units.h"

#include <stdio.h>
#include <time.h>

static const struct {
    const char *suffix;
    millis length;
} time_units[] = { { "ms", 1 }, { "s", SECOND }, { "m", MINUTE }, { "h", HOUR }, { "d", DAY } };

static millis take_time_unit(struct slice *rest)
{
    if (slice_skip_nocase(rest, SLICE("w"))) /* is read, but shown as days */
        return 7 * DAY;
    for (size_t i = 0; i < COUNT_OF(time_units); i++) {
        if (slice_skip_nocase(rest, slice_of(time_units[i].suffix)))
            return time_units[i].length;
    }
    return 0;
}

bool duration_parse(struct slice text, millis *duration)
{
    millis total = 0;
    while (text.len > 0) {
        uint64_t count;
        if (!slice_to_number(slice_take_while(&text, ascii_is_digit), UINT32_MAX, &count))
            return false;
        millis unit = take_time_unit(&text);
        total += (millis)count * unit;
        if (unit == 0 || total > 36525 * DAY)
            return false;
    }
    if (total > 0)
        *duration = total;
    return total > 0;
}

bool rate_parse(struct slice text, struct rate *rate)
{
    uint64_t count;
    if (!slice_to_number(slice_trim(slice_next(&text, '/')), RATE_COUNT_MAX, &count) || count == 0)
        return false;
    struct slice unit = text = slice_trim(text);
    *rate = (struct rate){ (unsigned)count, take_time_unit(&unit) };
    return rate->period > 0 ? unit.len == 0 : duration_parse(text, &rate->period);
}

bool size_parse(struct slice text, uint64_t *size)
{
    struct slice digits = slice_take_while(&text, ascii_is_digit);
    unsigned shift = slice_skip_nocase(&text, SLICE("k"))   ? 10
                     : slice_skip_nocase(&text, SLICE("m")) ? 20
                     : slice_skip_nocase(&text, SLICE("g")) ? 30
                                                            : 0;
    if (text.len > 0 || !slice_to_number(digits, (uint64_t)INT64_MAX >> shift, size))
        return false;
    *size <<= shift;
    return true;
}

/* A number of exactly `width` digits, then `separator`. */
static bool take_part(struct slice *rest, size_t width, uint64_t max, const char *separator, int *part)
{
    struct slice digits;
    uint64_t number;
    if (!slice_take(rest, width, &digits) || !slice_to_number(digits, max, &number))
        return false;
    *part = (int)number;
    return slice_skip_nocase(rest, slice_of(separator));
}

static bool take_fraction(struct slice *rest, millis *fraction)
{
    *fraction = 0;
    if (!slice_skip(rest, SLICE(".")))
        return true;
    struct slice digits = slice_take_while(rest, ascii_is_digit);
    for (size_t i = 0; i < 3; i++)
        *fraction = *fraction * 10 + (i < digits.len ? digits.ptr[i] - '0' : 0);
    return digits.len > 0;
}

static bool take_offset(struct slice *rest, millis *offset)
{
    *offset = 0;
    slice_skip(rest, SLICE(" "));
    if (slice_skip_nocase(rest, SLICE("z")) || slice_skip_nocase(rest, SLICE("utc")))
        return true;
    int sign = slice_skip(rest, SLICE("+")) ? 1 : slice_skip(rest, SLICE("-")) ? -1 : 0;
    int hours, minutes = 0;
    if (sign == 0 || !take_part(rest, 2, 23, "", &hours))
        return false;
    bool has_minutes = slice_skip(rest, SLICE(":")) || rest->len > 0;
    if (has_minutes && !take_part(rest, 2, 59, "", &minutes))
        return false;
    *offset = sign * (hours * HOUR + minutes * MINUTE);
    return true;
}

static bool take_time_of_day(struct slice *rest, millis *time)
{
    int hour, minute, second = 0;
    millis fraction = 0;
    if (!take_part(rest, 2, 23, ":", &hour) || !take_part(rest, 2, 59, "", &minute))
        return false;
    if (slice_skip(rest, SLICE(":")) &&
        !(take_part(rest, 2, 60, "", &second) && take_fraction(rest, &fraction)))
        return false;
    *time = hour * HOUR + minute * MINUTE + second * SECOND + fraction;
    return true;
}

bool time_parse(struct slice text, millis *time)
{
    int year, month, day;
    millis time_of_day, offset;
    if (!take_part(&text, 4, 9998, "-", &year) || !take_part(&text, 2, 12, "-", &month) ||
        !take_part(&text, 2, 31, "", &day))
        return false;
    if (!slice_skip_nocase(&text, SLICE("t")) && !slice_skip(&text, SLICE(" ")))
        return false;
    if (!take_time_of_day(&text, &time_of_day) || !take_offset(&text, &offset) || text.len > 0)
        return false;

    struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
    time_t midnight = timegm(&date);
    if (date.tm_mday != day || date.tm_mon != month - 1) /* timegm() turns 30 February into March */
        return false;
    *time = midnight * SECOND + time_of_day - offset;
    return true;
}

struct time_text time_format(millis time)
{
    struct time_text result = { "" };
    time_t seconds = time / SECOND;
    struct tm date;
    if (time < 0 || !gmtime_r(&seconds, &date))
        return result;
    size_t len = strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%S", &date);
    snprintf(result.text + len, sizeof result.text - len, ".%03dZ", (int)(time % SECOND));
    return result;
}

void time_advance(struct time_text *text, millis from, millis to)
{
    char *point = to / SECOND == from / SECOND ? strchr(text->text, '.') : NULL;
    for (millis unit = 100; point && unit > 0; unit /= 10)
        *++point = (char)('0' + to / unit % 10);
    if (!point)
        *text = time_format(to);
}

struct time_text duration_format(millis duration)
{
    size_t unit = COUNT_OF(time_units) - 1;
    while (unit > 0 && duration < 2 * time_units[unit].length && duration != time_units[unit].length)
        unit--;
    millis length = time_units[unit].length;
    struct time_text result;
    snprintf(result.text, sizeof result.text, "%lld%s", (long long)((duration + length / 2) / length),
             time_units[unit].suffix);
    return result;
}
