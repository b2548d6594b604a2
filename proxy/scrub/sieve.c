#include "sieve.h"

enum {
    DECODED_PIECE = 32 * 1024,
    INPUT_PIECE = 16 * 1024,
    STEP_COST = 256, /* of the budget, so that steps which give nothing use it up too */
    HELD_MAX = 1024 * 1024,
    CHANCE_RUN_MAX = 15, /* of printable bytes, that compressed data ends with once in millions of times */
};

/* A tail and the piece after it, as two texts that can be searched apart. They may overlap. */
struct joined {
    struct slice seam; /* the tail, and as much of the piece as could belong with it */
    struct slice rest; /* an end of the piece */
};

/* The seam is made in `tail`, which fails if there is no memory. */
static struct joined join(struct buffer *tail, const struct needles *needles, struct slice bytes)
{
    size_t reach = needles_reach(needles);
    size_t lead_in = tail->len > 0 ? needles_lead_in(needles, slice_head(bytes, reach + 1)) : 0;
    tail->sensitive = true;
    buffer_add(tail, slice_head(bytes, size_min(lead_in, reach)));
    return (struct joined){ buffer_slice(tail), lead_in > reach ? bytes : slice_from(bytes, lead_in) };
}

/* Replaces the seam with the end of the text that could be the start of a key. */
static void keep_tail(struct buffer *tail, const struct needles *needles, struct joined joined, bool is_last)
{
    struct slice text = joined.rest.len > 0 ? joined.rest : joined.seam;
    size_t kept = is_last ? 0 : needles_hold_back(needles, text);
    buffer_consume(tail, joined.rest.len > 0 ? tail->len : tail->len - kept);
    if (joined.rest.len > 0)
        buffer_add(tail, slice_from(text, text.len - kept));
    if (tail->len == 0 && !tail->failed)
        buffer_free(tail);
}

bool finder_pass(struct finder *finder, const struct needles *needles, struct slice bytes, bool is_last,
                 struct hits *hits)
{
    if (bytes.len == 0)
        return true;
    struct joined joined = join(&finder->tail, needles, bytes);
    if (finder->tail.failed)
        return false;
    needles_find(needles, joined.seam, hits);
    needles_find(needles, joined.rest, hits);
    keep_tail(&finder->tail, needles, joined, is_last);
    return !finder->tail.failed;
}

void finder_free(struct finder *finder)
{
    buffer_free(&finder->tail);
}

void sieve_pass(struct sieve *sieve, struct scrub *scrub, struct slice bytes, bool last, struct buffer *out)
{
    size_t start = out->len;
    struct joined joined = join(&sieve->tail, scrub->needles, bytes);
    buffer_add(out, buffer_slice(&sieve->masked_tail));
    buffer_add(out, bytes);
    out->failed |= sieve->tail.failed || sieve->masked_tail.failed;
    if (out->failed || out->len == start)
        return;
    char *all = out->data + out->start;
    needles_mask(scrub->needles, joined.seam, all + start, &scrub->hits);
    needles_mask(scrub->needles, joined.rest, all + out->len - joined.rest.len, &scrub->hits);

    keep_tail(&sieve->tail, scrub->needles, joined, last);
    size_t kept = sieve->tail.len;
    if (kept == 0)
        buffer_free(&sieve->masked_tail);
    sieve->masked_tail.sensitive = true;
    buffer_truncate(&sieve->masked_tail, 0);
    buffer_add(&sieve->masked_tail, slice_from(buffer_slice(out), out->len - kept));

    size_t passed = out->len - start - kept, repeated = size_min(sieve->released, passed);
    if (repeated > 0)
        memmove(all + start, all + start + repeated, passed - repeated);
    sieve->released -= repeated;
    buffer_truncate(out, start + passed - repeated);
    out->failed = sieve->tail.failed || sieve->masked_tail.failed;
}

void sieve_release(struct sieve *sieve, size_t kept, struct buffer *out)
{
    struct slice held = slice_from(buffer_slice(&sieve->masked_tail), sieve->released);
    held.len -= size_min(held.len, kept);
    buffer_add(out, held);
    sieve->released += held.len;
}

void sieve_free(struct sieve *sieve)
{
    buffer_free(&sieve->masked_tail);
    buffer_free(&sieve->tail);
}

bool packed_sieve_start(struct packed_sieve *sieve, enum coding coding)
{
    *sieve = (struct packed_sieve){ .decoder = decoder_new(coding),
                                    .held = { .cap = HELD_MAX, .sensitive = true } };
    return sieve->decoder != NULL;
}

static void release(struct packed_sieve *sieve, size_t count, struct buffer *out)
{
    buffer_add(out, slice_head(buffer_slice(&sieve->held), count));
    buffer_consume(&sieve->held, count);
}

static void release_passed(struct packed_sieve *sieve, struct buffer *out)
{
    /* Compressed bytes that look like text are held back like it, but a flush must pass whatever it ends
     * with. */
    if (!sieve->draining && decoder_is_settled(sieve->decoder) &&
        sieve->raw.tail.len <= (sieve->yielded ? CHANCE_RUN_MAX : 0U)) {
        sieve->yielded = false;
        sieve->milestone_count -= sieve->milestone_count == MILESTONES_MAX;
        sieve->milestones[sieve->milestone_count++] = (struct milestone){ sieve->held.len, sieve->decoded };
    }
    size_t passed = 0;
    while (passed < sieve->milestone_count &&
           sieve->milestones[passed].decoded <= sieve->decoded - sieve->plain.tail.len)
        passed++;
    if (passed == 0)
        return;
    size_t count = sieve->milestones[passed - 1].held;
    sieve->milestone_count -= passed;
    for (size_t i = 0; i < sieve->milestone_count; i++)
        sieve->milestones[i] = (struct milestone){ sieve->milestones[passed + i].held - count,
                                                   sieve->milestones[passed + i].decoded };
    release(sieve, count, out);
}

static enum scrub_result step(struct packed_sieve *sieve, struct scrub *scrub, struct slice *input,
                              struct buffer *scratch)
{
    char *decoded = buffer_reserve(scratch, DECODED_PIECE);
    struct slice piece = slice_head(*input, sieve->draining ? 0 : INPUT_PIECE), rest = piece;
    size_t produced = 0, before = scrub->hits.count;
    bool ok = decoded && decoder_step(sieve->decoder, &rest, decoded, DECODED_PIECE, &produced);
    buffer_add(&sieve->held, slice_head(piece, piece.len - rest.len));
    *input = slice_from(*input, piece.len - rest.len);
    sieve->draining = produced == DECODED_PIECE;
    sieve->yielded |= produced > 0;
    sieve->decoded += produced;
    scrub->budget -= size_min(scrub->budget, produced + STEP_COST);

    ok &= finder_pass(&sieve->raw, scrub->needles, slice_head(piece, piece.len - rest.len), false,
                      &scrub->hits);
    ok &=
        finder_pass(&sieve->plain, scrub->needles, (struct slice){ decoded, produced }, false, &scrub->hits);
    if (scrub->hits.count > before)
        return SCRUB_UNMASKABLE;
    return ok && !sieve->held.failed ? SCRUB_DONE : SCRUB_UNREADABLE;
}

enum scrub_result packed_sieve_pass(struct packed_sieve *sieve, struct scrub *scrub, struct slice *input,
                                    struct buffer *out)
{
    struct buffer scratch = { .sensitive = true };
    enum scrub_result result = SCRUB_DONE;
    while (result == SCRUB_DONE && (input->len > 0 || sieve->draining)) {
        result = scrub->budget > 0 ? step(sieve, scrub, input, &scratch) : SCRUB_BUSY;
        if (result == SCRUB_DONE)
            release_passed(sieve, out);
    }
    buffer_free(&scratch);
    return result;
}

void packed_sieve_pause(struct packed_sieve *sieve, const struct needles *needles, struct buffer *out)
{
    if (sieve->held.len == 0 || sieve->draining || !decoder_is_settled(sieve->decoder))
        return;
    if (!needles_can_spare(needles, buffer_slice(&sieve->plain.tail)))
        return;
    if (!needles_can_spare(needles, buffer_slice(&sieve->raw.tail)))
        return;
    sieve->milestone_count = 0;
    release(sieve, sieve->held.len, out);
}

enum scrub_result packed_sieve_end(struct packed_sieve *sieve, struct buffer *out)
{
    if (!decoder_is_settled(sieve->decoder))
        return SCRUB_UNREADABLE;
    release(sieve, sieve->held.len, out);
    return SCRUB_DONE;
}

void packed_sieve_free(struct packed_sieve *sieve)
{
    decoder_free(sieve->decoder);
    sieve->decoder = NULL;
    finder_free(&sieve->plain);
    finder_free(&sieve->raw);
    buffer_free(&sieve->held);
}
