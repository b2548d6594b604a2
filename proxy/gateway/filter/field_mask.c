/* Masks the JSON fields that the policy's mask rules name, in a response as it streams. */
#include "gateway/exchange/exchange_internal.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/json_mask.h"
#include "keygate/inspect/media.h"

#define UNMASKABLE(why) \
    REFUSE(UPSTREAM_PROTOCOL, "the response may hold a field to mask, and is withheld: " why)

struct field_mask {
    struct filter filter;
    struct buffer names; /* a copy, since a reload may free the policy */
    struct json_mask json;
    struct buffer piece;
};

static struct field_mask *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct field_mask, filter);
}

static bool applies(const struct exchange *exchange)
{
    return exchange->verdict.masks[0] != NULL;
}

static bool asks_for_part(struct slice name)
{
    return slice_equal_nocase(name, SLICE("range")) || slice_equal_nocase(name, SLICE("if-range")) ||
           slice_equal_nocase(name, SLICE("request-range"));
}

/* In a part of a response, a value could come without its name. */
static struct refusal edit_request(struct filter *filter, struct fields *fields)
{
    (void)filter;
    fields_remove(fields, asks_for_part);
    return NO_REFUSAL;
}

/* A digest would no longer be true. An ETag stays, since clients poll with it and need not know what it is.
 */
static bool is_digest(struct slice name)
{
    return slice_equal_nocase(name, SLICE("content-md5")) || slice_ends_with_nocase(name, SLICE("digest"));
}

static struct refusal check_head(const struct response *response)
{
    if (response->status == 101 || response->status == 206)
        return UNMASKABLE("it is not one whole body");
    if (!response->has_body)
        return NO_REFUSAL;
    if (coding_of_response(response) != CODING_IDENTITY)
        return UNMASKABLE("the origin compressed it, though asked not to");
    if (!media_extends_ascii(response->fields))
        return UNMASKABLE("its charset is unclear, or is not UTF-8");
    return NO_REFUSAL;
}

static enum step response_head(struct filter *filter, struct response *response)
{
    struct field_mask *mask = of(filter);
    const struct verdict *verdict = &filter->exchange->verdict;
    bool is_masked = applies(filter->exchange); /* a reload may have removed the rule */
    struct refusal refusal = is_masked ? check_head(response) : NO_REFUSAL;
    if (refusal.code)
        return filter_withhold(filter, refusal);
    filter->is_idle = !is_masked || !response->has_body;
    if (filter->is_idle)
        return filter_pass_response_head(filter, response);

    for (size_t i = 0; i < MASK_RULES_MAX && verdict->masks[i]; i++)
        buffer_add(&mask->names, verdict->masks[i]->body.masked);
    if (mask->names.failed)
        return filter_withhold(filter, OUT_OF_MEMORY);
    mask->json.names = buffer_slice(&mask->names);
    fields_remove(&response->fields, is_digest);
    return filter_pass_response_head(filter, response);
}

static enum step response_body(struct filter *filter, struct slice bytes)
{
    if (bytes.len == 0)
        return STEP_WAIT;
    char *copy = buffer_reserve(&of(filter)->piece, bytes.len);
    if (!copy)
        return filter_withhold(filter, OUT_OF_MEMORY);
    json_mask_pass(&of(filter)->json, memcpy(copy, bytes.ptr, bytes.len), bytes.len);
    return filter_pass_response_body(filter, (struct slice){ copy, bytes.len });
}

static enum step response_end(struct filter *filter, struct fields trailers)
{
    fields_remove(&trailers, is_digest);
    return filter_pass_response_end(filter, trailers);
}

static size_t memory(const struct filter *filter)
{
    return of(filter)->names.size + of(filter)->piece.size;
}

static void free_filter(struct filter *filter)
{
    buffer_free(&of(filter)->names);
    buffer_free(&of(filter)->piece);
}

DEFINE_FILTER(FIELD_MASK) = {
    .size = sizeof(struct field_mask),
    .applies = applies,
    .needs_plain_response = true,
    .edit_request = edit_request,
    .response_head = response_head,
    .response_body = response_body,
    .response_end = response_end,
    .memory = memory,
    .free = free_filter,
};
