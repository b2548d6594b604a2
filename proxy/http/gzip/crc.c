/* CRC-32 by carry-less multiplication, which folds a text into 16 bytes with the same remainder. */
#include "gzip.h"

#include "keygate/base/vectors.h"

#include <zlib.h>

static uint32_t crc_plainly(uint32_t crc, struct slice bytes)
{
    return bytes.len > 0 ? (uint32_t)crc32_z(crc, (const Bytef *)bytes.ptr, bytes.len) : crc;
}

#if HAS_VECTORS_256
#include <immintrin.h>

enum { LANES = 4, LANE_BYTES = 16, ROUND_BYTES = LANES * LANE_BYTES };

/* `powers` are the remainders of the two powers of x that move the lane's halves up to `next`. */
__attribute__((target("pclmul"))) static inline __m128i fold(__m128i lane, __m128i powers, __m128i next)
{
    return _mm_clmulepi64_si128(lane, powers, 0x00) ^ _mm_clmulepi64_si128(lane, powers, 0x11) ^ next;
}

__attribute__((target("pclmul"))) static uint32_t crc_by_folding(uint32_t crc, struct slice bytes)
{
    const __m128i over_round = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
    const __m128i over_lane = _mm_set_epi64x(0x0ccaa009e, 0x1751997d0);
    __m128i lanes[LANES];
    memcpy(lanes, bytes.ptr, ROUND_BYTES);
    lanes[0] ^= _mm_cvtsi32_si128((int)~crc);
    size_t at = ROUND_BYTES;
    for (; at + ROUND_BYTES <= bytes.len; at += ROUND_BYTES) {
        for (size_t i = 0; i < LANES; i++)
            lanes[i] =
                fold(lanes[i], over_round, _mm_loadu_si128((const void *)(bytes.ptr + at + i * LANE_BYTES)));
    }
    for (size_t i = 1; i < LANES; i++)
        lanes[0] = fold(lanes[0], over_lane, lanes[i]);
    crc = crc_plainly(UINT32_MAX, (struct slice){ (const char *)lanes, LANE_BYTES });
    return crc_plainly(crc, slice_from(bytes, at));
}
#endif

uint32_t gzip_crc(uint32_t crc, struct slice bytes)
{
#if HAS_VECTORS_256
    if (bytes.len >= ROUND_BYTES && vectors_in_use() == VECTORS_256 && __builtin_cpu_supports("pclmul"))
        return crc_by_folding(crc, bytes);
#endif
    return crc_plainly(crc, bytes);
}
