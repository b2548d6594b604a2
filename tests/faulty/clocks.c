/*
 * Preloaded, this lets a test move the clocks of a running keygate. The file that KEYGATE_TEST_CLOCKS names
 * has two 32-bit numbers: the seconds by which the wall clock is wrong, and those spent in suspend.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const _Atomic int32_t *shifts;

__attribute__((constructor)) static void map_shifts(void)
{
    const char *path = getenv("KEYGATE_TEST_CLOCKS");
    void *mapped = mmap(NULL, 2 * sizeof *shifts, PROT_READ, MAP_SHARED,
                        path ? open(path, O_RDONLY | O_CLOEXEC) : -1, 0);
    if (mapped == MAP_FAILED)
        abort();
    shifts = mapped;
}

int shifted_clock_gettime(clockid_t clock, struct timespec *now) __asm__("clock_gettime");

int shifted_clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && shifts && (clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME))
        now->tv_sec += shifts[1] + (clock == CLOCK_REALTIME ? shifts[0] : 0);
    return result;
}
