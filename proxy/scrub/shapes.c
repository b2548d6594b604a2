/* Building the table of anchors. shapes_search.c looks for them. */
#include "shapes_internal.h"

#include "keygate/base/encoding.h"

static void add_anchor(struct anchor_table *table, struct arena *arena, struct anchor anchor,
                       const char *gram)
{
    anchor.gram = gram_at(gram);
    struct anchor **bucket = &table->buckets[bucket_of(anchor.gram)];
    for (const struct anchor *each = *bucket; each; each = each->next) {
        if (each->gram == anchor.gram && each->prefix.ptr == anchor.prefix.ptr &&
            each->coding == anchor.coding && each->shift == anchor.shift)
            return;
    }
    struct anchor *added = arena_alloc(arena, sizeof *added);
    if (!added)
        return;
    *added = anchor;
    added->next = *bucket;
    *bucket = added;
    for (unsigned dropped = 0; dropped <= 8; dropped += 8) {
        uint32_t mark = mark_of(anchor.gram >> dropped);
        table->marks[mark / 32] |= 1U << mark % 32;
    }
}

static void add_hex_anchors(struct anchor_table *table, struct arena *arena, struct anchor anchor,
                            const char start[GRAM_BYTES])
{
    char digits[GRAM_BYTES];
    hex_encode((struct slice){ start, GRAM_BYTES / 2 }, digits);
    anchor.coding = SHAPE_HEX;
    add_anchor(table, arena, anchor, digits);
    for (size_t i = 0; i < GRAM_BYTES; i++)
        digits[i] = ascii_upper(digits[i]);
    add_anchor(table, arena, anchor, digits);
}

/* The gram is the first four digits that depend on the secret alone. */
static void add_base64_anchors(struct anchor_table *table, struct arena *arena, struct anchor anchor,
                               const char start[GRAM_BYTES])
{
    static void (*const encoders[])(struct slice, struct buffer *) = { base64_encode, base64url_encode };
    struct buffer digits = { 0 };
    anchor.coding = SHAPE_BASE64;
    for (anchor.shift = 0; anchor.shift < 3; anchor.shift++) {
        char shifted[2 + GRAM_BYTES] = { 0 };
        memcpy(shifted + anchor.shift, start, GRAM_BYTES);
        anchor.reach = GRAM_BYTES + (anchor.shift > 0);
        for (size_t i = 0; i < COUNT_OF(encoders); i++) {
            buffer_truncate(&digits, 0);
            encoders[i]((struct slice){ shifted, sizeof shifted }, &digits);
            arena->failed |= digits.failed;
            if (!digits.failed)
                add_anchor(table, arena, anchor, buffer_slice(&digits).ptr + (8 * anchor.shift + 5) / 6);
        }
    }
    buffer_free(&digits);
}

/* A prefix that is shorter than a gram has anchors for each byte that can follow it. */
static void add_prefix(struct anchor_table *table, struct arena *arena, const struct shape *shape,
                       struct slice prefix)
{
    struct anchor anchor = { .shape = shape, .prefix = prefix, .reach = GRAM_BYTES };
    char start[GRAM_BYTES];
    memcpy(start, prefix.ptr, size_min(prefix.len, GRAM_BYTES));
    for (unsigned last = 0; last <= UINT8_MAX; last++) {
        bool can_be =
            prefix.len < GRAM_BYTES ? shape->alphabet[last] : prefix.ptr[GRAM_BYTES - 1] == (char)last;
        if (!can_be)
            continue;
        start[GRAM_BYTES - 1] = (char)last;
        add_anchor(table, arena, anchor, start);
        add_hex_anchors(table, arena, anchor, start);
        add_base64_anchors(table, arena, anchor, start);
    }
}

static void note_token(struct shapes *shapes, const struct shape *shape, struct slice prefix)
{
    shapes->shortest = size_min(shapes->shortest, prefix.len + shape->shortest);
    for (size_t i = 0; i < prefix.len; i++)
        shapes->in_run.has[(unsigned char)prefix.ptr[i]] = true;
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
        shapes->in_run.has[byte] |= shape->alphabet[byte];
}

void shapes_seal(struct shapes *shapes, struct arena *arena)
{
    enum { SHORTEST_MAX = 40 };
    shapes->anchors = arena_alloc(arena, sizeof *shapes->anchors);
    shapes->shortest = SHORTEST_MAX;
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
        shapes->in_run.has[byte] = ascii_is_alnum((char)byte) || ascii_is_one_of((char)byte, "-_+/%\\&#;");
    for (size_t i = 0; shapes->anchors && i < shapes->count; i++) {
        const struct shape *shape = shapes->items[i];
        for (size_t j = 0; j < shape->prefixes.count; j++) {
            struct slice prefix = slice_of(shape->prefixes.items[j]);
            if (prefix.len < SHAPE_PREFIX_MIN)
                continue; /* memory ran out while it was read */
            add_prefix(shapes->anchors, arena, shape, prefix);
            if (shape->form == SHAPE_TOKEN)
                note_token(shapes, shape, prefix);
        }
    }
    byte_set_seal(&shapes->in_run);
}
