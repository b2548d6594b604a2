#include "keygate/os/clock.h"

#include <stdatomic.h>
#include <time.h>

static _Atomic millis wall_floor;

static millis read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

millis clock_wall(void)
{
    millis floor = wall_floor;
    return millis_max(clock_system(), floor);
}

millis clock_system(void)
{
    return read_clock(CLOCK_REALTIME);
}

void clock_set_floor(millis floor)
{
    wall_floor = floor;
}

millis clock_steady(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

millis clock_steady_roughly(void)
{
    enum { LONGEST_TICK = 10 };
    return read_clock(CLOCK_MONOTONIC_COARSE) + LONGEST_TICK;
}

millis clock_since_boot(void)
{
    return read_clock(CLOCK_BOOTTIME);
}
