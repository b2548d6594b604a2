/*
 * Finds needles in bytes, at a cost that does not grow with their number.
 *
 * A gram is 8 bytes in a row, and an anchor is the last bytes of a needle. The search samples one gram in
 * every `stride` bytes, so it meets one of the last `stride` grams of any needle. Two tables say how far from
 * its needle's end each such gram is. The search hashes the gram together with the bytes that end there, and
 * looks for that among the marks: one for each of those grams, with its own needle's anchor.
 *
 * If timing showed whether a gram is a needle's, or what its distance is, a sandbox that knows how a key
 * starts could find the rest a byte at a time. So any other gram gets some distance too, and the one branch
 * is on a mark. A mark is too wide to be hit by chance, and one key's anchor does not fit another key's gram.
 */
#include "needles_internal.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <stdlib.h>

enum {
    GRAMS_WANTED_MAX =
        96 * 1024, /* beyond this, a shorter stride keeps the tables in the processor's cache */
    STRIDE_WANTED_MIN = 16,
    TABLE_BITS_MIN = 10,
    TABLE_BITS_MAX = 30,
    BUCKET_BITS_MIN = 8,
    ATTEMPTS_MAX = 4,
    MOVES_MAX = 256, /* of marks, to make room for one */
    MARKING_ATTEMPTS_MAX = 32,
    BATCH = 32, /* of samples */
};

static inline uint64_t word_before(const char *end)
{
    uint64_t word;
    memcpy(&word, end - sizeof word, sizeof word);
    return word;
}

static inline uint64_t mix(uint64_t first, uint64_t second, const uint64_t keys[2])
{
    __extension__ unsigned __int128 product = (unsigned __int128)(first ^ keys[0]) * (second ^ keys[1]);
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* Of the anchor that ends at `end`. */
static inline uint64_t anchor_hash(const struct needles *needles, const char *end)
{
    const size_t *back = needles->index.anchor_words;
    const uint64_t *keys = needles->seed->anchor_keys;
    return mix(word_before(end), word_before(end - back[0]), keys) +
           mix(word_before(end - back[1]), word_before(end - back[2]), keys + 2);
}

static inline size_t bucket_of(const struct needle_index *index, uint64_t anchor)
{
    return anchor >> (64 - index->bucket_bits);
}

/* The least from `least` on for which 2 to that power is `count` or more. */
static unsigned bits_for(size_t count, unsigned least)
{
    while ((size_t)1 << least < count)
        least++;
    return least;
}

/* A gram's place in each table. Its distance is the exclusive or of what is in them. */
struct places {
    size_t first, second;
};

static inline struct places places_of(const struct needles *needles, const char *end)
{
    const uint64_t *multipliers = needles->seed->gram_multipliers;
    uint64_t gram = word_before(end);
    unsigned bits = needles->index.table_bits;
    return (struct places){ gram * multipliers[0] >> (64 - bits),
                            ((size_t)1 << bits) + (gram * multipliers[1] >> (64 - bits)) };
}

/*
 * While the tables are filled, places that grams have tied together form a tree. Each has the exclusive or of
 * its own value and its parent's in `distances`, and a root has 0.
 */
struct forest {
    uint32_t *parents; /* one more than the place; 0 for a root */
    uint8_t *distances;
};

/* Moves `*place` to its root, and gives the value that it had, if the root's is 0. */
static uint8_t climb(struct forest forest, size_t *place)
{
    uint8_t value = 0;
    size_t start = *place;
    for (; forest.parents[*place] != 0; *place = forest.parents[*place] - 1)
        value ^= forest.distances[*place];
    if (*place != start) {
        forest.parents[start] = (uint32_t)*place + 1;
        forest.distances[start] = value;
    }
    return value;
}

/* False if the grams so far have given these places another distance. */
static bool tie(struct forest forest, struct places places, size_t distance)
{
    uint8_t difference = (uint8_t)(climb(forest, &places.first) ^ climb(forest, &places.second) ^ distance);
    if (places.first == places.second)
        return difference == 0;
    forest.parents[places.first] = (uint32_t)places.second + 1;
    forest.distances[places.first] = difference;
    return true;
}

/*
 * Gives the stride that the tables allow. That is less than `wanted` if a gram is at two distances, as in a
 * key that repeats itself, or if places collide by chance.
 */
static size_t tie_grams(const struct needles *needles, struct forest forest, size_t wanted)
{
    for (size_t distance = 0; distance < wanted; distance++) {
        for (const struct needle *needle = needles->first; needle; needle = needle->next) {
            if (!tie(forest, places_of(needles, needle->tail + TAIL_MAX - distance), distance))
                return distance;
        }
    }
    return wanted;
}

static size_t wanted_stride(const struct needles *needles)
{
    size_t affordable = GRAMS_WANTED_MAX / needles->count;
    size_t most = size_min(STRIDE_MAX, needles->shortest - GRAM_LEN + 1);
    return size_min(most, affordable > STRIDE_WANTED_MIN ? affordable : STRIDE_WANTED_MIN);
}

static bool index_grams(struct needles *needles)
{
    struct needle_index *index = &needles->index;
    size_t wanted = wanted_stride(needles);
    index->table_bits = bits_for(needles->count * wanted * 4 / 3, TABLE_BITS_MIN);
    if (index->table_bits > TABLE_BITS_MAX)
        return false;
    size_t places = (size_t)2 << index->table_bits;
    index->distances = malloc(places);
    struct forest forest = { malloc(places * sizeof *forest.parents), index->distances };
    uint64_t *multipliers = needles->seed->gram_multipliers;
    bool ok = forest.parents && forest.distances;
    for (size_t attempt = 0; ok && attempt < ATTEMPTS_MAX; attempt++) {
        size_t before = index->stride;
        memset(forest.parents, 0, places * sizeof *forest.parents);
        memset(forest.distances, 0, places);
        ok = RAND_bytes((unsigned char *)multipliers, sizeof needles->seed->gram_multipliers) == 1;
        multipliers[0] |= 1;
        multipliers[1] |= 1;
        index->stride = tie_grams(needles, forest, wanted);
        if (index->stride >= wanted - wanted / 8 || index->stride == before)
            break; /* the same stride twice is not by chance */
    }
    for (size_t place = 0; ok && place < places; place++)
        climb(forest, &(size_t){ place });
    free(forest.parents);
    return ok;
}

static bool index_anchors(struct needles *needles)
{
    struct needle_index *index = &needles->index;
    size_t words = COUNT_OF(index->anchor_words);
    for (size_t i = 0; i < words; i++)
        index->anchor_words[i] = (size_min(needles->shortest, ANCHOR_MAX) - GRAM_LEN) * (i + 1) / words;
    index->bucket_bits = bits_for(needles->count, BUCKET_BITS_MIN);
    index->buckets = calloc((size_t)1 << index->bucket_bits, sizeof(struct needle *));
    if (!index->buckets)
        return false;
    for (struct needle *needle = needles->first; needle; needle = needle->next) {
        needle->anchor = anchor_hash(needles, needle->tail + TAIL_MAX);
        size_t bucket = bucket_of(index, needle->anchor);
        needle->next_in_bucket = index->buckets[bucket];
        index->buckets[bucket] = needle;
    }
    return true;
}

/* The marks are in a cuckoo table: each is in one of two slots, and a lookup reads both. */
struct mark {
    uint32_t value; /* never 0, which is an empty slot */
    size_t slot;
};

static inline struct mark mark_of(const struct needles *needles, const char *gram_end, uint64_t anchor)
{
    uint64_t hash = mix(word_before(gram_end), anchor, needles->seed->mark_keys);
    return (struct mark){ (uint32_t)hash | 1, hash >> (63 - needles->index.table_bits) };
}

static inline size_t other_slot(const struct needle_index *index, struct mark mark)
{
    return mark.slot ^ mark.value >> (31 - index->table_bits);
}

static inline bool has_mark(const struct needle_index *index, struct mark mark)
{
    return (index->marks[mark.slot] == mark.value) + (index->marks[other_slot(index, mark)] == mark.value);
}

static bool add_mark(struct needle_index *index, struct mark mark)
{
    if (has_mark(index, mark))
        return true;
    for (size_t moves = 0; mark.value != 0 && moves < MOVES_MAX; moves++) {
        uint32_t displaced = index->marks[mark.slot];
        index->marks[mark.slot] = mark.value;
        mark.value = displaced;
        mark.slot = other_slot(index, mark);
    }
    return mark.value == 0;
}

static bool add_marks(struct needles *needles)
{
    for (const struct needle *needle = needles->first; needle; needle = needle->next) {
        for (size_t distance = 0; distance < needles->index.stride; distance++) {
            struct mark mark = mark_of(needles, needle->tail + TAIL_MAX - distance, needle->anchor);
            if (!add_mark(&needles->index, mark))
                return false;
        }
    }
    return true;
}

/* An attempt fails only by rare chance, since the table is at most three eighths full. */
static bool index_marks(struct needles *needles)
{
    struct needle_index *index = &needles->index;
    size_t size = sizeof *index->marks << (index->table_bits + 1);
    index->marks = malloc(size);
    for (size_t attempt = 0; index->marks && attempt < MARKING_ATTEMPTS_MAX; attempt++) {
        memset(index->marks, 0, size);
        if (RAND_bytes((unsigned char *)needles->seed->mark_keys, sizeof needles->seed->mark_keys) == 1 &&
            add_marks(needles))
            return true;
    }
    return false;
}

bool index_build(struct needles *needles)
{
    return needles->count == 0 || (index_anchors(needles) && index_grams(needles) && index_marks(needles));
}

void index_free(struct needle_index *index)
{
    free(index->distances);
    free(index->marks);
    free(index->buckets);
}

/*
 * The longest needle that the text ends with, since one key may end with another; of equal ones, the last
 * added. NULL if there is none.
 */
static const struct needle *needle_ending(const struct needles *needles, struct slice text)
{
    uint64_t anchor = anchor_hash(needles, text.ptr + text.len);
    const struct needle *best = NULL, *needle = needles->index.buckets[bucket_of(&needles->index, anchor)];
    struct digest digest;
    for (size_t digested = 0; needle; needle = needle->next_in_bucket) {
        if (needle->anchor != anchor || needle->len > text.len || (best && needle->len < best->len))
            continue;
        if (digested != needle->len)
            digest = needles_digest(needles, slice_from(text, text.len - needle->len));
        digested = needle->len;
        if (CRYPTO_memcmp(digest.bytes, needle->digest.bytes, DIGEST_SIZE) == 0)
            best = needle;
    }
    return best;
}

/* Where the needle ends, if the gram before `sample` is of one. It is below `sample + STRIDE_MAX`. */
static inline size_t end_for(const struct needles *needles, const char *text, size_t sample)
{
    struct places places = places_of(needles, text + sample);
    return sample + (needles->index.distances[places.first] ^ needles->index.distances[places.second]);
}

static inline bool is_marked(const struct needles *needles, const char *text, size_t sample, size_t end)
{
    return has_mark(&needles->index, mark_of(needles, text + sample, anchor_hash(needles, text + end)));
}

/* A sample is a long chain of steps that wait for each other, so the processor does far better with a batch
 * of each half. */
size_t index_next_marked(const struct needles *needles, struct slice text, size_t sample)
{
    size_t stride = needles->index.stride, ends[BATCH];
    while (sample + BATCH * stride + STRIDE_MAX <= text.len) {
        for (size_t i = 0; i < BATCH; i++)
            ends[i] = end_for(needles, text.ptr, sample + i * stride);
        for (size_t i = 0; i < BATCH; i++) {
            if (UNLIKELY(is_marked(needles, text.ptr, sample + i * stride, ends[i])))
                return sample + i * stride;
        }
        sample += BATCH * stride;
    }
    for (; sample <= text.len; sample += stride) {
        /* A mask takes the place of a branch, which would depend on the distance. */
        size_t end = end_for(needles, text.ptr, sample), excess = end - text.len;
        end -= excess & -(size_t)(end > text.len);
        if (UNLIKELY(is_marked(needles, text.ptr, sample, end)))
            break;
    }
    return sample;
}

const struct needle *index_next(const struct needles *needles, struct slice text, size_t *sample, size_t *end)
{
    while ((*sample = index_next_marked(needles, text, *sample)) <= text.len) {
        *end = end_for(needles, text.ptr, *sample);
        *sample += needles->index.stride;
        if (*end >= *sample || *end > text.len)
            continue;
        const struct needle *needle = needle_ending(needles, slice_head(text, *end));
        if (needle)
            return needle;
    }
    return NULL;
}
