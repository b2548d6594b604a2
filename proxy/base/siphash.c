#include "keygate/base/siphash.h"

#include <endian.h>

enum { WORD_SIZE = sizeof(uint64_t), ROUNDS_PER_WORD = 2, FINAL_ROUNDS = 4 };

/* Up to eight bytes, as a little-endian number. */
static inline uint64_t read_word(const char *bytes, size_t len)
{
    uint64_t word = 0;
    if (len == WORD_SIZE) {
        memcpy(&word, bytes, WORD_SIZE);
        return le64toh(word);
    }
    while (len-- > 0)
        word = word << 8 | (unsigned char)bytes[len];
    return word;
}

static inline uint64_t rotate_left(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void mix(uint64_t v[4], unsigned rounds)
{
    while (rounds-- > 0) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate_left(v[1], 13) ^ v[0];
        v[3] = rotate_left(v[3], 16) ^ v[2];
        v[0] = rotate_left(v[0], 32);
        v[2] += v[1];
        v[0] += v[3];
        v[1] = rotate_left(v[1], 17) ^ v[2];
        v[3] = rotate_left(v[3], 21) ^ v[0];
        v[2] = rotate_left(v[2], 32);
    }
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    mix(v, ROUNDS_PER_WORD);
    v[0] ^= word;
}

uint64_t siphash(const struct siphash_key *key, struct slice message)
{
    uint64_t k0 = read_word(key->bytes, WORD_SIZE), k1 = read_word(key->bytes + WORD_SIZE, WORD_SIZE);
    uint64_t v[4] = { k0 ^ 0x736f6d6570736575U, k1 ^ 0x646f72616e646f6dU, k0 ^ 0x6c7967656e657261U,
                      k1 ^ 0x7465646279746573U };
    struct slice rest = message;
    for (; rest.len >= WORD_SIZE; rest = slice_from(rest, WORD_SIZE))
        absorb(v, read_word(rest.ptr, WORD_SIZE));
    absorb(v, read_word(rest.ptr, rest.len) | (uint64_t)message.len << 56);
    v[2] ^= 0xff;
    mix(v, FINAL_ROUNDS);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
