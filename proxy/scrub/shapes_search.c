/*
 * Looking for shapes. Vector instructions find the runs that are as long as a token, and most text has few.
 * Each is searched for anchors as it is, and again with its escapes undone.
 */
#include "needles_internal.h"
#include "shapes_internal.h"

#include <stdlib.h>

enum {
    LAYERS_MAX = 2,
    SHORT_REGION_MAX = 1024, /* is decoded on the stack */
    /* A run this long may be a line of base64, which is searched with the lines around it. */
    LINE_MIN = 44,
    BEFORE_LINE = 256,
    AFTER_LINE = 96,
};

/* A part of the text, as it is or with escapes undone. */
struct layer {
    struct slice text;
    struct layer *source; /* what it was decoded from, or NULL */
    size_t at, source_at; /* the two offsets of the place that was last traced back */
};

/* Takes one byte or escape, and gives how many bytes it stands for. */
static size_t take_unescaped(struct slice *rest, char out[4])
{
    size_t count = take_escape(rest, ESCAPES_ALL, out);
    if (count > 0)
        return count;
    out[0] = rest->ptr[0];
    *rest = slice_from(*rest, 1);
    return 1;
}

static size_t unescape(struct slice text, char *out)
{
    size_t len = 0;
    while (text.len > 0) {
        char c = text.ptr[0];
        if (c == '%' || c == '\\' || c == '&') {
            char bytes[4];
            size_t count = take_unescaped(&text, bytes);
            memcpy(out + len, bytes, count);
            len += count;
        } else {
            out[len++] = c;
            text = (struct slice){ text.ptr + 1, text.len - 1 };
        }
    }
    return len;
}

/* Where in the whole text a place in a layer was spelled. It is quick for places in rising order. */
static size_t trace_back(const struct shape_search *search, struct layer *layer, size_t at)
{
    for (; layer->source; layer = layer->source) {
        if (at < layer->at)
            layer->at = layer->source_at = 0;
        struct slice rest = slice_from(layer->source->text, layer->source_at);
        for (char bytes[4]; layer->at < at && rest.len > 0;)
            layer->at += take_unescaped(&rest, bytes);
        at = layer->source_at = layer->source->text.len - rest.len;
    }
    return (size_t)(layer->text.ptr - search->text.ptr) + at;
}

/* Where the prefix starts, if the anchor's gram ends at `end`; or SIZE_MAX if that is before the text. */
static size_t start_of_prefix(const struct anchor *anchor, struct slice text, size_t end)
{
    for (unsigned left = anchor->reach; left > 0; left -= !gram_skips(text.ptr[end])) {
        if (end-- == 0)
            return SIZE_MAX;
    }
    return end;
}

/* In a text that is made of prefixes, each would have the same bytes read again. No ordinary text comes near
 * this. */
static bool is_wasteful(struct shape_search *search, size_t read)
{
    search->wasted += read;
    return search->wasted > 2 * search->text.len + (size_t)16 * SHAPE_BODY_MAX;
}

/* Gives where the search goes on: at `end`, past a find, or at the layer's end if the rest is undecided. */
static size_t try_anchors(struct shape_search *search, struct layer *layer, bool is_open, uint32_t gram,
                          size_t end)
{
    const struct anchor *anchor = search->shapes->anchors->buckets[bucket_of(gram)];
    size_t next = end;
    for (; anchor; anchor = anchor->next) {
        struct shape_find find;
        size_t start = anchor->gram == gram ? start_of_prefix(anchor, layer->text, end) : SIZE_MAX;
        if (start == SIZE_MAX)
            continue;
        enum shape_match match = shape_match(anchor, layer->text, start, is_open, &find);
        if (match == SHAPE_ABSENT && is_wasteful(search, (size_t)find.end - start) && find.end > end)
            next = (size_t)find.end;
        if (match == SHAPE_ABSENT || (start = trace_back(search, layer, start)) < search->from)
            continue;
        if (match == SHAPE_UNDECIDED) {
            search->undecided_from = size_min(search->undecided_from, start);
            return layer->text.len;
        }
        size_t past = (size_t)find.end;
        find.start = search->offset + trace_back(search, layer, (size_t)find.start);
        find.end = search->offset + trace_back(search, layer, past);
        search->listener.found(search->listener.context, &find);
        return past;
    }
    return next;
}

/* The first of every other place from `at` where the three bytes after it are marked, or one with no gram. */
static size_t next_marked(const uint32_t *marks, struct slice text, size_t at)
{
#pragma GCC unroll 4
    for (; at + GRAM_BYTES <= text.len; at += 2) {
        uint32_t mark = mark_of(gram_at(text.ptr + at));
        if (marks[mark / 32] >> mark % 32 & 1)
            break;
    }
    return at;
}

static void search_whole_grams(struct shape_search *search, struct layer *layer, bool is_open)
{
    struct slice text = layer->text;
    for (size_t at = 0;
         (at = next_marked(search->shapes->anchors->marks, text, at)) + GRAM_BYTES <= text.len;) {
        size_t end = at + GRAM_BYTES;
        size_t next = try_anchors(search, layer, is_open, gram_at(text.ptr + at), end);
        if (next == end && end++ < text.len)
            next = try_anchors(search, layer, is_open, gram_at(text.ptr + at + 1), end);
        at = next > end ? next : at + 2;
    }
}

/* Those that the end of a line of hex or base64 cuts in two. */
static void search_wrapped_grams(struct shape_search *search, struct layer *layer, bool is_open)
{
    struct slice text = layer->text, rest = text;
    for (struct slice line; slice_take_until(&rest, '\n', &line);) {
        line.len -= slice_ends_with(line, SLICE("\r"));
        if (line.len < GRAM_BYTES)
            continue;
        uint32_t gram = gram_at(line.ptr + line.len - GRAM_BYTES);
        slice_take_while(&rest, gram_skips);
        size_t at = text.len - rest.len, next = at;
        for (size_t most = size_min(at + GRAM_BYTES - 1, text.len); at < most && next == at;) {
            gram = gram << 8 | (unsigned char)text.ptr[at++];
            next = try_anchors(search, layer, is_open, gram, at);
        }
        rest = next > at ? slice_from(text, next) : rest;
    }
}

static void search_layer(struct shape_search *search, struct layer *layer, bool is_open)
{
    search_whole_grams(search, layer, is_open);
    search_wrapped_grams(search, layer, is_open);
}

/* `room` has LAYERS_MAX times the region's length. */
static void search_unescaped(struct shape_search *search, struct layer *region, bool is_open, char *room)
{
    struct layer layers[LAYERS_MAX], *source = region;
    size_t used = 0;
    for (size_t i = 0; i < LAYERS_MAX && (i == 0 || escapes_started_in(source->text)); i++) {
        layers[i] = (struct layer){ { room + used, unescape(source->text, room + used) }, .source = source };
        used += layers[i].text.len;
        if (layers[i].text.len == source->text.len)
            break;
        source = &layers[i];
        search_layer(search, source, is_open);
    }
    explicit_bzero(room, used);
}

static void search_region(struct shape_search *search, size_t start, size_t end)
{
    struct layer region = { .text = slice_from(slice_head(search->text, end), start) };
    bool is_open = search->is_open && end == search->text.len;
    search_layer(search, &region, is_open);
    if (!escapes_started_in(region.text))
        return;
    char small[LAYERS_MAX * SHORT_REGION_MAX];
    char *room = region.text.len <= SHORT_REGION_MAX ? small : malloc(LAYERS_MAX * region.text.len);
    search->failed |= !room;
    if (room)
        search_unescaped(search, &region, is_open, room);
    if (room != small)
        free(room);
}

static size_t start_of_run(const struct shape_search *search, size_t at, size_t least)
{
    while (at > least && byte_set_has(&search->shapes->in_run, search->text.ptr[at - 1]))
        at--;
    return at;
}

static size_t less(size_t number, size_t by)
{
    return number - size_min(number, by);
}

/* Regions that touch are searched as one. The end of an open text is always one, since a run may start there.
 */
void shape_search_run(struct shape_search *search)
{
    const struct byte_set *in_run = &search->shapes->in_run;
    struct slice text = search->text;
    size_t start = 0, end = 0; /* of the region that is not yet searched */
    search->undecided_from = text.len;
    for (size_t at = 0; at < text.len;) {
        size_t first = at + byte_set_find_row(in_run, slice_from(text, at), search->shapes->shortest);
        size_t past = at = byte_set_end(in_run, text, first);
        if (first == text.len && !search->is_open)
            break;
        if (search->is_open && past + PREFIX_REACH >= text.len) {
            first = size_min(less(first, BEFORE_LINE), less(text.len, PREFIX_REACH));
            past = at = text.len;
        } else if (past - first >= LINE_MIN) {
            first = less(first, BEFORE_LINE);
            past = byte_set_end(in_run, text, size_min(past + AFTER_LINE, text.len));
        }
        first = start_of_run(search, first, end);
        if (first > end) {
            search_region(search, start, end);
            start = first;
        }
        start = size_min(start, first);
        end = past > end ? past : end;
    }
    search_region(search, start, end);
}

bool shapes_find(const struct shapes *shapes, struct slice text, struct shape_listener listener)
{
    struct shape_search search = { .shapes = shapes, .text = text, .listener = listener };
    if (text.len >= shapes->shortest)
        shape_search_run(&search);
    return !search.failed;
}

void shape_find_mask(const struct shape_find *find, char *body)
{
    static const char *const masks[] = {
        [SHAPE_PLAIN] = "****", [SHAPE_HEX] = "2a2a", [SHAPE_BASE64] = "Kioq"
    };
    for (size_t i = 0, written = find->base64_phase; i < find->end - find->start; i++) {
        if (!gram_skips(body[i]))
            body[i] = masks[find->coding][written++ % 4];
    }
}

static void keep_find(void *finds, const struct shape_find *find)
{
    buffer_add(finds, (struct slice){ (const char *)find, sizeof *find });
}

/* The text stays whole until the search is over, since a later layer may find more of a secret. */
bool shapes_mask(const struct shapes *shapes, char *text, size_t len)
{
    struct buffer finds = { .cap = SIZE_MAX };
    bool is_searched =
        shapes_find(shapes, (struct slice){ text, len }, (struct shape_listener){ keep_find, &finds });
    if (!is_searched || finds.failed)
        memset(text, '*', len);
    bool masked = !is_searched || finds.failed || finds.len > 0;
    struct shape_find find;
    for (struct slice rest = buffer_slice(&finds), bytes; slice_take(&rest, sizeof find, &bytes);) {
        memcpy(&find, bytes.ptr, sizeof find);
        shape_find_mask(&find, text + find.start);
    }
    buffer_free(&finds);
    return masked;
}
