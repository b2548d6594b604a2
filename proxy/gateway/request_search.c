/*
 * Keeps a stored key that an agent has found from leaving in a request. A body is searched as it passes, and
 * is not held back for that: the piece that would complete a key is never sent.
 */
#include "exchange_internal.h"

#include "keygate/http/coding.h"

#include <stdlib.h>

enum {
    DECODED_PIECE = 16 * 1024,
    /* A bomb must not cost more than any other body, so the search ends past this many bytes for each that
       was sent. */
    EXPANSION_MAX = 32,
    FIRST_ALLOWANCE = 64 * 1024,
};

#define HOLDS_KEY REFUSE(SECRET_IN_REQUEST, "it holds a key that keygate stores")

struct request_search {
    struct decoder *decoder; /* NULL if the body is not compressed */
    size_t allowance;
    bool has_ended;
    struct buffer window; /* the end of what has been searched, where a key may have begun */
};

size_t request_search_memory(const struct request_search *search)
{
    return search ? sizeof *search + search->window.size + decoder_memory(search->decoder) : 0;
}

void request_search_free(struct request_search *search)
{
    if (!search)
        return;
    decoder_free(search->decoder);
    buffer_free(&search->window);
    free(search);
}

static enum coding coding_of_body(const struct request *request)
{
    enum coding coding = coding_of(request->fields, SLICE("content-encoding"));
    return coding == CODING_UNREADABLE ? CODING_IDENTITY : coding;
}

static struct request_search *request_search_new(const struct request *request)
{
    struct request_search *search = malloc(sizeof *search);
    if (!search)
        return NULL;
    *search = (struct request_search){ .allowance = FIRST_ALLOWANCE, .window.sensitive = true };
    if (coding_of_body(request) == CODING_IDENTITY ||
        (search->decoder = decoder_new(coding_of_body(request))))
        return search;
    free(search);
    return NULL;
}

static void search_text(struct request_search *search, const struct needles *needles, struct slice text,
                        struct hits *hits)
{
    struct buffer *window = &search->window;
    /* No more of its first run than a key could take. */
    size_t lead_in =
        window->len > 0 ? needles_hold_back(needles, slice_head(text, needles_lead_in(needles, text))) : 0;
    buffer_add(window, slice_head(text, lead_in));
    needles_find(needles, buffer_slice(window), hits);
    needles_find(needles, text, hits);
    if (lead_in < text.len) {
        buffer_consume(window, window->len);
        buffer_add(window, slice_from(text, text.len - needles_hold_back(needles, text)));
    } else {
        buffer_consume(window, window->len - needles_hold_back(needles, buffer_slice(window)));
    }
}

static void search_packed(struct request_search *search, const struct needles *needles, struct slice bytes,
                          struct hits *hits)
{
    char piece[DECODED_PIECE];
    search->allowance += EXPANSION_MAX * bytes.len;
    for (size_t produced = sizeof piece; !search->has_ended && (bytes.len > 0 || produced == sizeof piece);) {
        size_t before = bytes.len;
        produced = 0;
        bool is_readable = decoder_step(search->decoder, &bytes, piece, sizeof piece, &produced);
        search_text(search, needles, (struct slice){ piece, produced }, hits);
        search->has_ended = !is_readable || produced > search->allowance ||
                            (produced == 0 && before > 0 && bytes.len == before);
        search->allowance -= size_min(produced, search->allowance);
    }
    explicit_bzero(piece, sizeof piece);
}

static bool search_body(struct exchange *exchange, const struct needles *needles, struct slice bytes,
                        struct hits *hits)
{
    if (bytes.len == 0)
        return true;
    if (!exchange->search && !(exchange->search = request_search_new(exchange->request)))
        return false;
    (exchange->search->decoder ? search_packed : search_text)(exchange->search, needles, bytes, hits);
    return !exchange->search->window.failed;
}

static bool is_searched(const struct exchange *exchange)
{
    return !exchange->request->is_tunnel && !caller_is_keygate(exchange->caller);
}

bool exchange_masks_keys(const struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    const struct field *type = fields_find(exchange->request->fields, SLICE("content-type"));
    return verdict->rule && verdict->rule->service && verdict->effect == EFFECT_READ &&
           exchange->request->length != 0 && type && slice_has_nocase(type->value, SLICE("json")) &&
           !fields_say_grpc(exchange->request->fields) &&
           coding_of_body(exchange->request) == CODING_IDENTITY;
}

static bool mask_held(struct exchange *exchange, const struct needles *needles)
{
    struct hits hits = { 0 };
    struct buffer copy = { .sensitive = true, .cap = SIZE_MAX };
    needles_find(needles, buffer_slice(&exchange->held), &hits);
    if (hits.count == 0)
        return true;
    buffer_add(&copy, buffer_slice(&exchange->held));
    bool ok = !copy.failed && hits.credential[0];
    if (ok) {
        needles_mask(needles, buffer_slice(&copy), exchange->held.data + exchange->held.start, &hits);
        record_key_found(exchange, ALARM_SECRET_IN_REQUEST, hits.credential);
    }
    buffer_free(&copy);
    return ok;
}

static struct refusal conclude(const struct exchange *exchange, bool ok, const struct hits *hits)
{
    if (hits->credential[0])
        record_key_found(exchange, ALARM_SECRET_IN_REQUEST, hits->credential);
    return hits->credential[0] ? HOLDS_KEY : ok && hits->count == 0 ? NO_REFUSAL : OUT_OF_MEMORY;
}

struct refusal exchange_search_request(struct exchange *exchange)
{
    const struct request *request = exchange->request;
    struct needles *needles;
    struct hits hits = { 0 };
    if (!is_searched(exchange))
        return NO_REFUSAL;
    if (!gateway_stored_needles(exchange->gateway, exchange->sandbox, &needles))
        return OUT_OF_MEMORY;
    needles_find(needles, request->authority, &hits);
    needles_find(needles, request->target, &hits);
    for (size_t i = 0; i < request->fields.count; i++) {
        needles_find(needles, request->fields.items[i].name, &hits);
        needles_find(needles, request->fields.items[i].value, &hits);
    }
    request_search_free(exchange->search);
    exchange->search = NULL;
    bool ok = hits.count == 0 && exchange->request_received && exchange_masks_keys(exchange)
                  ? mask_held(exchange, needles)
                  : search_body(exchange, needles, buffer_slice(&exchange->held), &hits);
    needles_release(needles);
    return conclude(exchange, ok, &hits);
}

struct refusal exchange_search_more(struct exchange *exchange, struct slice bytes, struct fields trailers)
{
    struct needles *needles;
    struct hits hits = { 0 };
    /* The frames that a client sends on a WebSocket are masked. */
    if (!is_searched(exchange) || exchange->request->wants_websocket ||
        (bytes.len == 0 && trailers.count == 0))
        return NO_REFUSAL;
    if (!gateway_stored_needles(exchange->gateway, exchange->sandbox, &needles))
        return OUT_OF_MEMORY;
    for (size_t i = 0; i < trailers.count; i++)
        needles_find(needles, trailers.items[i].value, &hits);
    bool ok = search_body(exchange, needles, bytes, &hits);
    needles_release(needles);
    return conclude(exchange, ok, &hits);
}
