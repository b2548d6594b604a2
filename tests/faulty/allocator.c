/*
 * Fails one allocation: keygate's own, or that of a library which was given keygate's allocator. The file
 * that KEYGATE_FAULT_FILE names holds a 64-bit count, which each allocation lowers. The one that takes it
 * from 1 to 0 fails. A test sets it at any time, and reads afterwards whether it ran out. The next 64 bits
 * are set to where in the program the failed call returns. After them comes a list of such places, ending in
 * 0, whose calls are spared and not counted.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SPARED_MAX = 256 };

static struct {
    _Atomic int64_t countdown, place, spared[SPARED_MAX];
} * shared;

extern const char program_start[] __asm__("__executable_start");
extern const char program_end[] __asm__("etext");

__attribute__((constructor)) static void map_shared(void)
{
    const char *path = getenv("KEYGATE_FAULT_FILE");
    if (!path)
        return;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    close(fd);
}

/* Libraries count as one place, since each start loads them somewhere else. */
static int64_t place_of(const char *caller)
{
    uintptr_t offset = (uintptr_t)caller - (uintptr_t)program_start;
    return offset < (uintptr_t)program_end - (uintptr_t)program_start ? (int64_t)offset : 1;
}

static bool is_spared(int64_t place)
{
    for (size_t i = 0; i < SPARED_MAX && shared->spared[i] != 0; i++) {
        if (shared->spared[i] == place)
            return true;
    }
    return false;
}

static bool fails(const char *caller)
{
    int64_t place = place_of(caller);
    if (!shared || shared->countdown <= 0 || is_spared(place) || atomic_fetch_sub(&shared->countdown, 1) != 1)
        return false;
    shared->place = place;
    errno = ENOMEM;
    return true;
}

/* OpenSSL keeps its own allocator, as it does under ASan. It does not survive every failure while it starts.
 */
int keep_openssl_allocator(void) __asm__("__wrap_CRYPTO_set_mem_functions");
int keep_openssl_allocator(void)
{
    return 0;
}

/* The linker's --wrap chooses these names. */
#define WRAP(type, name, parameters, arguments)                                   \
    type real_##name parameters __asm__("__real_" #name);                         \
    type wrap_##name parameters __asm__("__wrap_" #name);                         \
    type wrap_##name parameters                                                   \
    {                                                                             \
        return fails(__builtin_return_address(0)) ? NULL : real_##name arguments; \
    }

WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *memory, size_t size), (memory, size))
WRAP(char *, strdup, (const char *text), (text))
WRAP(char *, strndup, (const char *text, size_t most), (text, most))
