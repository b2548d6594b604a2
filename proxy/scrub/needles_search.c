/* Looking for keys. Each run is searched as it is, and again in whatever it decodes to. */
#include "needles_internal.h"

#include <stdlib.h>

enum { SHORT_RUN_MAX = 1024 }; /* is decoded on the stack */

struct search {
    const struct needles *needles;
    struct run run;
    char *masked; /* the run's copy, if it is to be masked */
    struct hits *hits;
};

/* The byte at `index` of a mask: asterisks, as they are or in the coding that the key was found in. */
static char mask_at(const struct needle *needle, bool is_from_hex, size_t index)
{
    if (is_from_hex)
        return "2a"[index % 2];
    return (char)(needle->base64_phase < 0 ? '*' : "Kioq"[((size_t)needle->base64_phase + index) % 4]);
}

/* Says whether that changed anything. Line ends within the key stay, since no decoded byte came of them. */
static bool write_mask(const struct search *search, const struct needle *needle,
                       const struct decoded *decoded, size_t end)
{
    bool changed = false;
    for (size_t at = end - needle->len, written = 0; at < end; at++) {
        size_t first = decoded ? decoded->extents[at].start : at;
        size_t past = decoded ? decoded->extents[at].end : at + 1;
        for (size_t i = first; i < past; i++) {
            char mask = mask_at(needle, decoded && decoded->is_from_hex, written++);
            changed |= search->masked[i] != mask;
            search->masked[i] = mask;
        }
    }
    return changed;
}

static void add_hit(struct hits *hits, const struct needle *needle)
{
    bool is_expected = false;
    for (struct slice names = hits->expected; names.len > 0;)
        is_expected |= slice_equal(slice_next(&names, '\0'), slice_of(needle->credential));
    if (!is_expected || !hits->has_unexpected)
        memcpy(hits->credential, needle->credential, NAME_SIZE);
    hits->has_unexpected |= !is_expected;
    hits->count++;
}

/* Searches what the run was decoded to or, with NULL, the run as it is. */
static void search_bytes(const struct search *search, const struct decoded *decoded)
{
    const struct needles *needles = search->needles;
    struct slice text = decoded ? (struct slice){ decoded->bytes, decoded->len } : search->run.text;
    const struct needle *needle;
    for (size_t sample = needles->shortest, end; (needle = index_next(needles, text, &sample, &end));) {
        if (search->masked && !write_mask(search, needle, decoded, end))
            continue;
        add_hit(search->hits, needle);
    }
}

static void search_escaped(const struct search *search, struct decoded *decoded)
{
    const struct needles *needles = search->needles;
    unsigned present = escapes_started_in(search->run.text);
    /* A key with %, \ or & in it must not lose those, so such a kind is also left as it is. */
    for (unsigned escapes = 1; escapes <= ESCAPES_ALL; escapes++) {
        if ((escapes | needles->escapes_in_keys) != ESCAPES_ALL || !(escapes & present))
            continue;
        decode_run(needles, search->run.text, escapes, decoded);
        if (decoded->len == search->run.text.len)
            continue;
        search_bytes(search, decoded);
        if (decode_again(needles, escapes, decoded))
            search_bytes(search, decoded);
    }
}

static void search_hex(const struct search *search, struct decoded *decoded)
{
    if (!may_have_hex(search->needles, search->run.text))
        return;
    for (struct slice rest = search->run.text, digits; take_hex_digits(search->needles, &rest, &digits);) {
        for (size_t skipped = 0; skipped < 2; skipped++) {
            decode_hex(search->run.text, slice_from(digits, skipped), decoded);
            /* Most hex is hashes, which decode to no run. */
            struct run run;
            if (take_run(search->needles, &(struct slice){ decoded->bytes, decoded->len }, &run))
                search_bytes(search, decoded);
        }
    }
}

static void search_decodings_in(const struct search *search, struct decoded decoded)
{
    search_escaped(search, &decoded);
    search_hex(search, &decoded);
    if (search->run.is_wrapped) {
        decode_run(search->needles, search->run.text, 0, &decoded);
        search_bytes(search, &decoded);
    }
    explicit_bzero(decoded.bytes, search->run.text.len);
}

/* False if there is no memory for that. */
static bool search_decodings(const struct search *search)
{
    size_t len = search->run.text.len, extents = search->masked ? len : 0;
    if (!search->masked && len <= SHORT_RUN_MAX) {
        char bytes[SHORT_RUN_MAX];
        search_decodings_in(search, (struct decoded){ .bytes = bytes });
        return true;
    }
    struct extent *memory = len < UINT32_MAX ? malloc(extents * sizeof *memory + len) : NULL;
    if (!memory)
        return false;
    search_decodings_in(
        search, (struct decoded){ .bytes = (char *)(memory + extents), .extents = extents ? memory : NULL });
    free(memory);
    return true;
}

/* Keeping track of where each byte came from is slow, so it is done only for a run that has a key. */
static void search_encoded(const struct search *search)
{
    struct hits found = { 0 };
    struct search trial = { search->needles, search->run, NULL, search->masked ? &found : search->hits };
    if (search_decodings(&trial) && (found.count == 0 || search_decodings(search)))
        return;
    *search->hits = (struct hits){ .count = search->hits->count + 1, .has_unexpected = true };
    if (search->masked)
        memset(search->masked, '*', search->run.text.len);
}

static void search_text(const struct needles *needles, struct slice text, char *masked, struct hits *hits)
{
    struct run run;
    for (struct slice rest = text; take_run(needles, &rest, &run);) {
        struct search search = { needles, run, masked ? masked + (run.text.ptr - text.ptr) : NULL, hits };
        /* Decoded first: such a find covers any plain one within it, which is then no second hit. */
        if (!run.is_plain || may_have_hex(needles, run.text))
            search_encoded(&search);
        if (!run.is_wrapped)
            search_bytes(&search, NULL);
    }
}

void needles_find(const struct needles *needles, struct slice text, struct hits *hits)
{
    search_text(needles, text, NULL, hits);
}

void needles_mask(const struct needles *needles, struct slice text, char *masked, struct hits *hits)
{
    search_text(needles, text, masked, hits);
}
