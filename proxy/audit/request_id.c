#include "keygate/audit/request_id.h"

#include "keygate/os/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/random.h>

enum { DIGITS = sizeof(struct request_id) - 1, PERIOD_BITS = 24, PERIOD_MS = 1024 };

#define SERIAL_MASK (UINT64_MAX >> PERIOD_BITS)

/* One count for all threads, so that a process never repeats an id. Its start tells processes apart. */
static _Atomic uint64_t serial;

static void choose_start(void)
{
    uint64_t start;
    if (getrandom(&start, sizeof start, 0) != sizeof start)
        start = (uint64_t)clock_since_boot() << 20;
    serial = start;
}

/* Each step can be undone, so different numbers stay different. Neighbours then differ in their first digits.
 */
static uint64_t scramble(uint64_t number)
{
    number = number * 0xbf58476d1ce4e5b9U & SERIAL_MASK;
    number = (number ^ number >> 20) * 0x94d049bb133111ebU & SERIAL_MASK;
    return number ^ number >> 20;
}

struct request_id request_id_new(millis now)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_start);
    uint64_t bits = scramble(atomic_fetch_add_explicit(&serial, 1, memory_order_relaxed)) << PERIOD_BITS |
                    (uint64_t)now / PERIOD_MS % (1U << PERIOD_BITS);
    struct request_id id = { "" };
    for (size_t i = DIGITS; i-- > 0; bits >>= 4)
        id.text[i] = "0123456789abcdef"[bits & 0xf];
    return id;
}

struct request_id logged_id(struct slice line)
{
    /* It is nearly always the third member, which memmem() is slow to set out for. */
    struct slice rest = line;
    do
        slice_next(&rest, ',');
    while (rest.len > 0 && !slice_skip(&rest, SLICE("\"id\":\"")));
    struct request_id id;
    return slice_to_string(slice_next(&rest, '"'), id.text, sizeof id.text) ? id : (struct request_id){ "" };
}

bool request_id_period(struct slice id, uint64_t *period)
{
    /* There is no branch on a digit, since the processor could not foresee it. */
    uint64_t bits = 0;
    bool is_hex = id.len == DIGITS;
    for (size_t i = 0; i < size_min(id.len, DIGITS); i++) {
        unsigned byte = (unsigned char)id.ptr[i];
        is_hex &= (byte - '0' < 10) | ((byte | 0x20) - 'a' < 6);
        bits = bits << 4 | (((byte & 0xf) + 9 * (byte >> 6)) & 0xf);
    }
    if (is_hex)
        *period = bits % (1U << PERIOD_BITS);
    return is_hex;
}
