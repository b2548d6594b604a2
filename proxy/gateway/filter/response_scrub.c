/* Masks the keys that an origin echoes, in a response from any host to which a credential is bound. */
#include "gateway/exchange/exchange_internal.h"

#include "keygate/audit/line.h"

enum { SCRUB_BUDGET = 256 * 1024 }; /* of decompressed bytes, in one piece of work */

/* After so long a silence from the origin, what is held back is not likely to be the start of a key. */
#define PAUSE SECOND

struct response_scrub {
    struct filter filter;
    struct needles *needles;   /* the keys that the host may know; NULL if there are none */
    struct scrubber *scrubber; /* NULL unless there is a body to scrub */
    struct buffer offers;      /* the request's new Accept-Encoding */
    struct buffer in_url;      /* the credentials whose keys went in the request's URL */
    bool may_link;             /* the response is a success or a redirect */
    bool has_alarmed;
    bool is_rejected; /* the origin has answered with an error */
    uint64_t hits;
    enum { ORIGIN_SENDING, ORIGIN_SILENT, ORIGIN_PAUSED } origin; /* as of the last tick */
    millis silent_since;
};

static struct response_scrub *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct response_scrub, filter);
}

static bool applies(const struct exchange *exchange)
{
    return !exchange->request->is_tunnel && !caller_calls_provider(exchange->caller);
}

/* An error from AWS may quote the request's signature, which no other exchange shares. */
static bool may_quote_signature(const struct response_scrub *scrub)
{
    return scrub->is_rejected && scrub->filter.exchange->keys.signature;
}

static bool make_signed_needles(const struct exchange *exchange, struct needles **needles)
{
    const struct host *host = &exchange->request->origin.host;
    if (!(*needles = needles_new()))
        return false;
    keys_add_signed_needles(exchange, *needles);
    if (host_add_needles(exchange->gateway->state, exchange->sandbox, host, needles) &&
        needles_seal(*needles))
        return true;
    needles_release(*needles);
    return false;
}

/* False if there is no memory. */
static bool update_needles(struct response_scrub *scrub)
{
    const struct exchange *exchange = scrub->filter.exchange;
    const struct host *host = &exchange->request->origin.host;
    struct needles *needles;
    bool ok = may_quote_signature(scrub)
                  ? make_signed_needles(exchange, &needles)
                  : gateway_needles(exchange->gateway, exchange->sandbox, host, &needles);
    /* If a reload has unbound the host, it may still echo what it was sent, so the old ones stay. */
    if (ok && needles) {
        needles_release(scrub->needles);
        scrub->needles = needles;
    }
    return ok;
}

static struct refusal follow_keys(struct filter *filter)
{
    return !of(filter)->needles || update_needles(of(filter)) ? NO_REFUSAL : OUT_OF_MEMORY;
}

static struct refusal edit_request(struct filter *filter, struct fields *fields)
{
    struct response_scrub *scrub = of(filter);
    if (!update_needles(scrub))
        return OUT_OF_MEMORY;
    buffer_truncate(&scrub->offers, 0);
    buffer_truncate(&scrub->in_url, 0);
    swap_list_keys_in_target(&filter->exchange->plan.swap, &scrub->in_url);
    /* Links in the answer are likely to repeat a key in the URL, and a compressed one cannot be masked. */
    if (scrub->in_url.len > 0)
        filter_offer_no_coding(*fields);
    if (scrub->needles)
        scrubber_limit_offers(fields, &scrub->offers);
    return scrub->offers.failed || scrub->in_url.failed ? OUT_OF_MEMORY : NO_REFUSAL;
}

/* A key that went in the URL comes back in the links of every page. It is masked, but an alarm would be
 * noise. */
static struct hits no_hits_yet(const struct response_scrub *scrub)
{
    return (struct hits){ .expected = scrub->may_link ? buffer_slice(&scrub->in_url) : SLICE("") };
}

static void note_hits(struct response_scrub *scrub, const struct hits *hits)
{
    struct exchange *exchange = scrub->filter.exchange;
    if (hits->count == 0)
        return;
    if (hits->has_unexpected && !scrub->has_alarmed)
        log_key_found(exchange, ALARM_KEY_ECHOED, hits->credential);
    scrub->has_alarmed |= hits->has_unexpected;
    scrub->hits += hits->count;
    counters_add(&exchange->gateway->counters, COUNTER_SCRUBBED, hits->count);
}

/* The text belongs to the origin's side, so one that holds a key is replaced by a masked copy. */
static void scrub_text(struct response_scrub *scrub, struct slice *text, struct arena *copies)
{
    struct hits hits = no_hits_yet(scrub);
    needles_find(scrub->needles, *text, &hits);
    if (hits.count == 0)
        return;
    char *copy = arena_alloc(copies, text->len);
    hits.count = copy ? 0 : 1;
    if (copy)
        needles_mask(scrub->needles, *text, memcpy(copy, text->ptr, text->len), &hits);
    *text = copy ? (struct slice){ copy, text->len } : SLICE("*");
    note_hits(scrub, &hits);
}

static void scrub_fields(struct response_scrub *scrub, struct fields fields, struct arena *copies)
{
    for (size_t i = 0; i < fields.count; i++) {
        scrub_text(scrub, &fields.items[i].name, copies);
        scrub_text(scrub, &fields.items[i].value, copies);
    }
}

static enum step response_head(struct filter *filter, struct response *response)
{
    struct response_scrub *scrub = of(filter);
    buffer_free(&scrub->offers);
    scrub->is_rejected = response->status >= 400;
    scrub->may_link = response->status >= 200 && !scrub->is_rejected;
    /* A response that was held back after the origin had gone may have brought new tokens. */
    bool was_held = !filter->exchange->connection.upstream;
    if ((was_held || may_quote_signature(scrub)) && !update_needles(scrub))
        return exchange_refuse(filter->exchange, OUT_OF_MEMORY);
    if (!scrub->needles) {
        filter->is_idle = !response_is_interim(response);
        return filter_pass_response_head(filter, response);
    }

    struct refusal refusal = response->has_body ? scrubber_new(response, &scrub->scrubber) : NO_REFUSAL;
    if (refusal.code)
        return filter_withhold(filter, refusal);
    struct arena copies = { 0 };
    scrub_fields(scrub, response->fields, &copies);
    scrub_text(scrub, &response->reason, &copies);
    enum step next = filter_pass_response_head(filter, response);
    arena_free(&copies);
    return next;
}

static enum step scrub_body(struct filter *filter, struct slice bytes, bool is_last)
{
    struct scrubber *scrubber = of(filter)->scrubber;
    if (!scrubber)
        return filter_pass_response_body(filter, bytes);

    struct buffer *out = &filter->exchange->gateway->scrubbed;
    struct scrub work = { .needles = of(filter)->needles,
                          .budget = SCRUB_BUDGET,
                          .hits = no_hits_yet(of(filter)) };
    buffer_truncate(out, 0);
    enum scrub_result result =
        is_last ? scrubber_end(scrubber, &work, out) : scrubber_pass(scrubber, &work, bytes, out);
    work.hits.has_unexpected |= result == SCRUB_UNMASKABLE;
    note_hits(of(filter), &work.hits);
    if (result == SCRUB_UNMASKABLE)
        return filter_withhold(filter, REFUSE(KEY_ECHOED, "the origin sent a key in a compressed response"));
    if (result == SCRUB_BUSY)
        filter_pause(filter, FOR_RESPONSE);
    enum step next = out->failed ? STEP_WAIT : filter_pass_response_body(filter, buffer_slice(out));
    if (next != STEP_WAIT || result != SCRUB_UNREADABLE)
        return next;
    return filter_withhold(filter,
                           REFUSE(UPSTREAM_PROTOCOL, "the response cannot be decoded and checked for keys"));
}

static enum step response_body(struct filter *filter, struct slice bytes)
{
    of(filter)->origin = ORIGIN_SENDING;
    return scrub_body(filter, bytes, false);
}

static enum step tick(struct filter *filter, millis now)
{
    struct response_scrub *scrub = of(filter);
    struct exchange *exchange = filter->exchange;
    if (!scrub->scrubber || scrub->origin == ORIGIN_PAUSED)
        return STEP_WAIT;
    /* A sandbox must not be able to make a pause by not reading. */
    if (exchange->response.is_stalled || filters_are_paused(exchange, FOR_RESPONSE)) {
        scrub->origin = ORIGIN_SENDING;
    } else if (scrub->origin == ORIGIN_SENDING) {
        scrub->origin = ORIGIN_SILENT;
        scrub->silent_since = now;
    }
    if (scrub->origin != ORIGIN_SILENT || now - scrub->silent_since < PAUSE)
        return STEP_WAIT;

    struct buffer *out = &exchange->gateway->scrubbed;
    scrub->origin = ORIGIN_PAUSED;
    buffer_truncate(out, 0);
    scrubber_pause(scrub->scrubber, scrub->needles, out);
    if (out->failed)
        return exchange_refuse(exchange, OUT_OF_MEMORY);
    return out->len > 0 ? filter_pass_response_body(filter, buffer_slice(out)) : STEP_WAIT;
}

static enum step resume(struct filter *filter)
{
    return scrub_body(filter, SLICE(""), false);
}

static enum step response_end(struct filter *filter, struct fields trailers)
{
    enum step next = scrub_body(filter, SLICE(""), true);
    if (next != STEP_WAIT)
        return next;
    struct arena copies = { 0 };
    scrub_fields(of(filter), trailers, &copies);
    next = filter_pass_response_end(filter, trailers);
    arena_free(&copies);
    return next;
}

static void log_hits(const struct filter *filter, struct buffer *line)
{
    if (of(filter)->hits > 0)
        audit_line_number(line, "scrubbed", of(filter)->hits);
}

static size_t memory(const struct filter *filter)
{
    return scrubber_memory(of(filter)->scrubber) + of(filter)->offers.size + of(filter)->in_url.size;
}

static void free_filter(struct filter *filter)
{
    scrubber_free(of(filter)->scrubber);
    needles_release(of(filter)->needles);
    buffer_free(&of(filter)->offers);
    buffer_free(&of(filter)->in_url);
}

DEFINE_FILTER(RESPONSE_SCRUB) = {
    .size = sizeof(struct response_scrub),
    .applies = applies,
    .sees_interim_heads = true,
    .edit_request = edit_request,
    .response_head = response_head,
    .response_body = response_body,
    .response_end = response_end,
    .resume = resume,
    .tick = tick,
    .follow_keys = follow_keys,
    .log = log_hits,
    .memory = memory,
    .free = free_filter,
};
