/*
 * Looks at 64 bytes at once. A question about a block is answered by a word with a bit for each byte, the
 * first byte in the lowest bit.
 *
 * Write such code once, in a header, as functions marked BLOCK_FUNCTION. Include it from two files, which
 * define BLOCK_VECTORS as 128 and as 256, and choose between them with vectors_in_use().
 */
#pragma once

#include "keygate/base/byte_set.h"
#include "keygate/base/vectors.h"

#include <string.h>

#if BLOCK_VECTORS == 256
#include <immintrin.h>
#define BLOCK_FUNCTION __attribute__((target("avx2,bmi,bmi2,popcnt")))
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

/* The bytes that are not ASCII, or not in the set. */
BLOCK_INLINE struct block block_outside_ascii_set(struct block block, const struct byte_set *set)
{
#if BLOCK_VECTORS == 256
    __m256i columns = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)set->columns));
    __m256i bit_of_half = _mm256_set1_epi64x((long long)0x8040201008040201);
    BLOCK_EACH_PART(i) {
        __m256i bytes = (__m256i)block.parts[i];
        __m256i high_halves = _mm256_srli_epi16(bytes, 4) & _mm256_set1_epi8(0x0f);
        __m256i found = _mm256_shuffle_epi8(columns, bytes) & _mm256_shuffle_epi8(bit_of_half, high_halves);
        block.parts[i] = (byte_vector)found == 0;
    }
    return block;
#elif defined(__x86_64__)
    /* SSE2 cannot look bytes up in a table. */
    struct block outside = { 0 };
    BLOCK_EACH_PART(i)
        outside.parts[i] = ~outside.parts[i];
    for (size_t range = 0; range < set->range_count; range++) {
        signed char first = (signed char)set->ranges[range].first,
                    last = (signed char)set->ranges[range].last;
        BLOCK_EACH_PART(i)
            outside.parts[i] &= (block.parts[i] < first) | (block.parts[i] > last);
    }
    return outside;
#else
    const uint8x16_t columns = vld1q_u8(set->columns), bit_of_half = { 1, 2, 4, 8, 16, 32, 64, 128 };
    BLOCK_EACH_PART(i) {
        uint8x16_t bytes = (uint8x16_t)block.parts[i];
        uint8x16_t found = vqtbl1q_u8(columns, bytes & 0x0f) & vqtbl1q_u8(bit_of_half, bytes >> 4);
        block.parts[i] = (byte_vector)found == 0;
    }
    return block;
#endif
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

/* The offset of the last byte whose bit is set. Some bit must be. */
BLOCK_INLINE size_t bits_last(uint64_t bits)
{
    return BLOCK_BYTES - 1 - (size_t)__builtin_clzll(bits);
}

/* The bits of the bytes before the first whose bit is set, or all of them if no bit is set. */
BLOCK_INLINE uint64_t bits_before_first(uint64_t bits)
{
    return ~bits & (bits - 1);
}
