/* The few compiler extensions and one-line macros that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Marks a function that can fail, so that a call which drops its result does not compile. */
#define MUST_USE __attribute__((warn_unused_result))
/* Drops a result that could be a failure, on purpose. */
#define IGNORE_RESULT(...)                                \
    do {                                                  \
        __typeof__(__VA_ARGS__) dropped_ = (__VA_ARGS__); \
        (void)dropped_;                                   \
    } while (0)
#define PRINTF_LIKE(format_at, first_argument) __attribute__((format(printf, format_at, first_argument)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* For a hot loop: tells the compiler to branch on the condition, and to put that branch out of the way. */
#define UNLIKELY(condition) __builtin_expect(condition, 0)
