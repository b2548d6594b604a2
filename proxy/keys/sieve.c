#include "sieve.h"

enum {
    DECODED_PIECE = 32 * 1024,
    INPUT_PIECE = 16 * 1024,
    STEP_COST = 256, /* of the budget, so that steps which give nothing use it up too */
    HELD_MAX = 1024 * 1024,
};

void sieve_pass(struct sieve *sieve, struct scrub *scrub, struct slice bytes, bool last, struct buffer *out)
{
    size_t start = out->len;
    out->failed |= sieve->tail.failed;
    buffer_add(out, buffer_slice(&sieve->tail));
    buffer_add(out, bytes);
    if (out->failed || out->len == start)
        return;
    char *text = out->data + out->start + start;
    size_t len = out->len - start;
    needles_mask(scrub->needles, text, len, &scrub->hits);

    size_t kept = last ? 0 : needles_hold_back(scrub->needles, (struct slice){ text, len });
    sieve->tail.sensitive = true;
    buffer_truncate(&sieve->tail, 0);
    buffer_add(&sieve->tail, (struct slice){ text + len - kept, kept });
    buffer_truncate(out, out->len - kept);
    out->failed = sieve->tail.failed;
}

void sieve_free(struct sieve *sieve)
{
    buffer_free(&sieve->tail);
}

bool packed_sieve_start(struct packed_sieve *sieve, enum coding coding)
{
    *sieve = (struct packed_sieve){ .decoder = decoder_new(coding),
                                    .held = { .cap = HELD_MAX, .sensitive = true } };
    return sieve->decoder != NULL;
}

/* A key may also stand in the compressed bytes as it is: in a gzip comment, say. */
static enum scrub_result release(struct packed_sieve *sieve, struct scrub *scrub, size_t count,
                                 struct buffer *out)
{
    size_t before = scrub->hits.count;
    needles_find(scrub->needles, buffer_slice(&sieve->held), &scrub->hits);
    if (scrub->hits.count > before)
        return SCRUB_UNMASKABLE;
    buffer_add(out, slice_head(buffer_slice(&sieve->held), count));
    buffer_consume(&sieve->held, count);
    return SCRUB_DONE;
}

static enum scrub_result release_passed(struct packed_sieve *sieve, struct scrub *scrub, struct buffer *out)
{
    /* Bytes that decode to nothing, as a gzip comment does, are held back like plain text. */
    if (!sieve->draining && decoder_is_settled(sieve->decoder) &&
        (sieve->yielded || needles_hold_back(scrub->needles, buffer_slice(&sieve->held)) == 0)) {
        sieve->yielded = false;
        sieve->milestone_count -= sieve->milestone_count == MILESTONES_MAX;
        sieve->milestones[sieve->milestone_count++] = (struct milestone){ sieve->held.len, sieve->decoded };
    }
    size_t passed = 0;
    while (passed < sieve->milestone_count &&
           sieve->milestones[passed].decoded <= sieve->decoded - sieve->plain.tail.len)
        passed++;
    if (passed == 0)
        return SCRUB_DONE;
    size_t count = sieve->milestones[passed - 1].held;
    sieve->milestone_count -= passed;
    for (size_t i = 0; i < sieve->milestone_count; i++)
        sieve->milestones[i] = (struct milestone){ sieve->milestones[passed + i].held - count,
                                                   sieve->milestones[passed + i].decoded };
    return release(sieve, scrub, count, out);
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
            result = release_passed(sieve, scrub, out);
    }
    buffer_free(&scratch[0]);
    buffer_free(&scratch[1]);
    return result;
}

enum scrub_result packed_sieve_end(struct packed_sieve *sieve, struct scrub *scrub, struct buffer *out)
{
    return decoder_is_settled(sieve->decoder) ? release(sieve, scrub, sieve->held.len, out)
                                              : SCRUB_UNREADABLE;
}

void packed_sieve_free(struct packed_sieve *sieve)
{
    decoder_free(sieve->decoder);
    sieve->decoder = NULL;
    sieve_free(&sieve->plain);
    buffer_free(&sieve->held);
}
