/*
 * Which vector instructions to read bytes with. Code that uses them has a plain path too, and tests compare
 * the paths by choosing each in turn.
 */
#pragma once

#include "keygate/base/compiler.h"

enum vectors {
    VECTORS_NONE,
    VECTORS_128, /* SSE2 or NEON, which every x86-64 and arm64 processor has */
    VECTORS_256, /* AVX2 */
};

#if defined(__x86_64__) || (defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
#define HAS_VECTORS_128 1
#else
#define HAS_VECTORS_128 0
#endif

#ifdef __x86_64__
#define HAS_VECTORS_256 1
#else
#define HAS_VECTORS_256 0
#endif

/* The widest that this processor has, unless vectors_limit() has chosen narrower ones. */
enum vectors vectors_in_use(void);
/* For tests, before any thread starts. */
void vectors_limit(enum vectors widest);
