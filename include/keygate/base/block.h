/*
 * Looks at 64 bytes at once. A question about a block is answered by a word with a bit for each byte, the
 * first byte in the lowest bit.
 *
 * Write such code once, in a header, as functions marked BLOCK_FUNCTION. Include it from two files, which
 * define BLOCK_VECTORS as 128 and as 256, and choose between them with vectors_in_use().
 */
#pragma once

#include "keygate/base/vectors.h"

#include <string.h>

#if BLOCK_VECTORS == 256
#include <immintrin.h>
#define BLOCK_FUNCTION __attribute__((target("avx2,bmi")))
#elif defined(__x86_64__)
#include <emmintrin.h>
#define BLOCK_FUNCTION
#else
#include <arm_neon.h>
#define BLOCK_FUNCTION
#endif

#define BLOCK_INLINE BLOCK_FUNCTION __attribute__((always_inline)) static inline

enum { BLOCK_BYTES = 64, VECTOR_BYTES = BLOCK_VECTORS / 8, BLOCK_PARTS = BLOCK_BYTES / VECTOR_BYTES };

typedef signed char byte_vector __attribute__((vector_size(VECTOR_BYTES)));

/* 64 bytes of text; or the result of a comparison, in which each byte is all ones or all zeros. */
struct block {
    byte_vector parts[BLOCK_PARTS];
};

#define BLOCK_EACH_PART(i) _Pragma("GCC unroll 4") for (size_t i = 0; (i) < BLOCK_PARTS; (i)++)

BLOCK_INLINE struct block block_load(const char *bytes)
{
    struct block block;
    BLOCK_EACH_PART(i)
        memcpy(&block.parts[i], bytes + i * VECTOR_BYTES, VECTOR_BYTES);
    return block;
}

BLOCK_INLINE struct block block_equal(struct block block, unsigned char byte)
{
    BLOCK_EACH_PART(i)
        block.parts[i] = block.parts[i] == (signed char)byte;
    return block;
}

/* Bytes are compared as signed, so those from 0x80 up come first, in their own order, and then ASCII. */
BLOCK_INLINE struct block block_below(struct block block, unsigned char byte)
{
    BLOCK_EACH_PART(i)
        block.parts[i] = block.parts[i] < (signed char)byte;
    return block;
}

BLOCK_INLINE struct block block_either(struct block a, struct block b)
{
    BLOCK_EACH_PART(i)
        a.parts[i] |= b.parts[i];
    return a;
}

/* The result of a comparison as a word. */
BLOCK_INLINE uint64_t block_bits(struct block block)
{
#if BLOCK_VECTORS == 256
    uint64_t low = (uint32_t)_mm256_movemask_epi8((__m256i)block.parts[0]);
    uint64_t high = (uint32_t)_mm256_movemask_epi8((__m256i)block.parts[1]);
    return low | high << 32;
#elif defined(__x86_64__)
    uint64_t bits = 0;
    BLOCK_EACH_PART(i)
        bits |= (uint64_t)_mm_movemask_epi8((__m128i)block.parts[i]) << (VECTOR_BYTES * i);
    return bits;
#else
    /* NEON has no such instruction. Each byte keeps its own bit, and neighbours are added until eight are
     * one. */
    const uint8x16_t own_bit = { 1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128 };
    uint8x16_t low = vpaddq_u8((uint8x16_t)block.parts[0] & own_bit, (uint8x16_t)block.parts[1] & own_bit);
    uint8x16_t high = vpaddq_u8((uint8x16_t)block.parts[2] & own_bit, (uint8x16_t)block.parts[3] & own_bit);
    uint8x16_t all = vpaddq_u8(low, high);
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(all, all)), 0);
#endif
}

/* The offset of the first byte whose bit is set. Some bit must be. */
BLOCK_INLINE size_t bits_first(uint64_t bits)
{
    return (size_t)__builtin_ctzll(bits);
}

/* The bits of the bytes before that one, or all of them if no bit is set. */
BLOCK_INLINE uint64_t bits_before_first(uint64_t bits)
{
    return ~bits & (bits - 1);
}
