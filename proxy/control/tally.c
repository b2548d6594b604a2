#include "keygate/control/tally.h"

#include "keygate/base/glob.h"

#include <stdlib.h>

struct tally *tally_new(struct slice background)
{
    struct tally *tally = calloc(1, sizeof *tally + background.len + 1);
    if (!tally || !(tally->usage = usage_totals_new(TALLY_ROWS, NEVER))) {
        free(tally);
        return NULL;
    }
    pthread_mutex_init(&tally->mutex, NULL);
    tally->background = (char *)(tally + 1);
    if (background.len > 0)
        memcpy(tally->background, background.ptr, background.len);
    return tally;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    pthread_mutex_destroy(&tally->mutex);
    usage_totals_free(tally->usage);
    free(tally);
}

bool tally_is_background(const struct tally *tally, struct slice request)
{
    for (struct slice rest = slice_of(tally->background); rest.len > 0;) {
        if (glob_match_value(slice_head(slice_next(&rest, '\n'), GLOB_MAX), request))
            return true;
    }
    return false;
}

static int by_rank(const void *one, const void *other)
{
    const struct tally_row *a = one, *b = other;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return a->order > b->order ? -1 : 1;
}

/* The row of the same kind, a free one, or a refusal that ranks lower and gives way; or NULL. */
static struct tally_row *place_for(struct tally_side *side, const struct tally_row *row)
{
    struct tally_row *lightest = side->rows;
    for (struct tally_row *each = side->rows; each < side->rows + side->count; each++) {
        if (each->code == row->code && strcmp(each->what, row->what) == 0)
            return each;
        if (by_rank(each, lightest) > 0)
            lightest = each;
    }
    if (side->count < TALLY_ROWS)
        return &side->rows[side->count++];
    if (row->weight == 0 || lightest->weight > row->weight)
        return NULL;
    lightest->count = 0;
    return lightest;
}

void tally_note(struct tally *tally, enum tallied outcome, const struct tally_row *row)
{
    struct tally_side *side = &tally->sides[outcome];
    pthread_mutex_lock(&tally->mutex);
    struct tally_row *place = place_for(side, row);
    side->total++;
    if (place) {
        uint64_t count = place->count + 1;
        *place = *row;
        place->count = count;
        place->order = side->total;
    }
    if (outcome == TALLIED_REFUSED)
        tally->has_refusals = true;
    pthread_mutex_unlock(&tally->mutex);
}

void tally_note_passed(struct tally *tally, struct slice request)
{
    struct tally_side *side = &tally->sides[TALLIED_REFUSED];
    if (request.len == 0)
        return;
    pthread_mutex_lock(&tally->mutex);
    for (size_t i = 0; i < side->count; i++) {
        /* If the body caused the refusal, the request that passed may have had another body. */
        if (!side->rows[i].is_for_body && slice_equal(slice_of(side->rows[i].what), request))
            side->rows[i].weight = 0;
    }
    pthread_mutex_unlock(&tally->mutex);
}

void tally_rank(struct tally *tally)
{
    struct tally_side *side = &tally->sides[TALLIED_REFUSED];
    qsort(side->rows, side->count, sizeof side->rows[0], by_rank);
}
