#include "sieve.h"

enum {
    DECODED_PIECE = 32 * 1024,
    INPUT_PIECE = 16 * 1024,
    STEP_COST = 256, /* of the budget, so that steps which give nothing use it up too */
    HELD_MAX = 1024 * 1024,
    CHANCE_RUN_MAX = 15, /* of printable bytes, that compressed data ends with once in millions of times */
};

void sieve_pass(struct sieve *sieve, struct scrub *scrub, struct slice bytes, bool last, struct buffer *out)
{
    size_t start = out->len;
    struct slice lead_in =
        slice_head(bytes, sieve->tail.len > 0 ? needles_lead_in(scrub->needles, bytes) : 0);
    sieve->tail.sensitive = true;
    buffer_add(out, buffer_slice(&sieve->masked_tail));
    buffer_add(out, bytes);
    buffer_add(&sieve->tail, lead_in);
    out->failed |= sieve->tail.failed || sieve->masked_tail.failed;
    if (out->failed || out->len == start)
        return;
    struct slice seam = buffer_slice(&sieve->tail), rest = slice_from(bytes, lead_in.len);
    char *masked = out->data + out->start + start;
    needles_mask(scrub->needles, seam, masked, &scrub->hits);
    needles_mask(scrub->needles, rest, masked + seam.len, &scrub->hits);

    struct slice text = rest.len > 0 ? rest : seam;

    size_t kept = last ? 0 : needles_hold_back(scrub->needles, text);
    struct sieve next = { { .sensitive = true }, { .sensitive = true } };
    buffer_add(&next.tail, slice_from(text, text.len - kept));
    buffer_add(&next.masked_tail, slice_from(buffer_slice(out), out->len - kept));
    buffer_truncate(out, out->len - kept);
    out->failed = next.tail.failed || next.masked_tail.failed;
    sieve_free(sieve);
    *sieve = next;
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
    char *decoded = buffer_reserve(&scratch[0], DECODED_PIECE);
    struct slice piece = slice_head(*input, sieve->draining ? 0 : INPUT_PIECE), rest = piece;
    size_t produced = 0, before = scrub->hits.count;
    bool ok = decoded && decoder_step(sieve->decoder, &rest, decoded, DECODED_PIECE, &produced);
    buffer_add(&sieve->held, slice_head(piece, piece.len - rest.len));
    *input = slice_from(*input, piece.len - rest.len);
    sieve->draining = produced == DECODED_PIECE;
    sieve->yielded |= produced > 0;
    sieve->decoded += produced;
    scrub->budget -= size_min(scrub->budget, produced + STEP_COST);

    buffer_truncate(&scratch[1], 0);
    if (rest.len < piece.len)
        sieve_pass(&sieve->raw, scrub, slice_head(piece, piece.len - rest.len), false, &scratch[1]);
    if (produced > 0)
        sieve_pass(&sieve->plain, scrub, (struct slice){ decoded, produced }, false, &scratch[1]);
    if (scrub->hits.count > before)
        return SCRUB_UNMASKABLE;
    return ok && !sieve->held.failed && !scratch[1].failed ? SCRUB_DONE : SCRUB_UNREADABLE;
}

enum scrub_result packed_sieve_pass(struct packed_sieve *sieve, struct scrub *scrub, struct slice *input,
                                    struct buffer *out)
{
    struct buffer scratch[2] = { { .sensitive = true }, { .sensitive = true } };
    enum scrub_result result = SCRUB_DONE;
    while (result == SCRUB_DONE && (input->len > 0 || sieve->draining)) {
        result = scrub->budget > 0 ? step(sieve, scrub, input, scratch) : SCRUB_BUSY;
        if (result == SCRUB_DONE)
            release_passed(sieve, out);
    }
    buffer_free(&scratch[0]);
    buffer_free(&scratch[1]);
    return result;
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
    sieve_free(&sieve->plain);
    sieve_free(&sieve->raw);
    buffer_free(&sieve->held);
}
