#include "field_mask.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/json_mask.h"
#include "keygate/inspect/media.h"

#include <stdlib.h>

#define UNMASKABLE(why) \
    REFUSE(UPSTREAM_PROTOCOL, "the response may hold a field to mask, and is withheld: " why)

struct field_mask {
    struct buffer names; /* a copy, since a reload may free the policy */
    struct json_mask json;
    struct buffer piece;
};

static bool asks_for_part(struct slice name)
{
    return slice_equal_nocase(name, SLICE("range")) || slice_equal_nocase(name, SLICE("if-range")) ||
           slice_equal_nocase(name, SLICE("request-range"));
}

void field_mask_limit_request(struct fields *fields)
{
    fields_remove(fields, asks_for_part);
}

/* A digest would no longer be true. An ETag stays, since clients poll with it and need not know what it is.
 */
static bool is_digest(struct slice name)
{
    return slice_equal_nocase(name, SLICE("content-md5")) || slice_ends_with_nocase(name, SLICE("digest"));
}

struct refusal field_mask_head(const struct verdict *verdict, struct response *response,
                               struct field_mask **mask)
{
    if (response->status == 101 || response->status == 206)
        return UNMASKABLE("it is not one whole body");
    if (!response->has_body)
        return NO_REFUSAL;
    if (coding_of(response->fields, SLICE("content-encoding")) != CODING_IDENTITY)
        return UNMASKABLE("the origin compressed it, though asked not to");
    if (!media_extends_ascii(response->fields))
        return UNMASKABLE("its charset is unclear, or is not UTF-8");
    if (!(*mask = calloc(1, sizeof **mask)))
        return OUT_OF_MEMORY;
    for (size_t i = 0; i < MASK_RULES_MAX && verdict->masks[i]; i++)
        buffer_add(&(*mask)->names, verdict->masks[i]->body.masked);
    (*mask)->json.names = buffer_slice(&(*mask)->names);
    fields_remove(&response->fields, is_digest);
    return (*mask)->names.failed ? OUT_OF_MEMORY : NO_REFUSAL;
}

struct refusal field_mask_body(struct field_mask *mask, struct slice *bytes)
{
    if (bytes->len == 0)
        return NO_REFUSAL;
    char *copy = buffer_reserve(&mask->piece, bytes->len);
    if (!copy)
        return OUT_OF_MEMORY;
    json_mask_pass(&mask->json, memcpy(copy, bytes->ptr, bytes->len), bytes->len);
    bytes->ptr = copy;
    return NO_REFUSAL;
}

void field_mask_end(const struct field_mask *mask, struct fields *trailers)
{
    if (mask)
        fields_remove(trailers, is_digest);
}

size_t field_mask_memory(const struct field_mask *mask)
{
    return mask ? sizeof *mask + mask->names.size + mask->piece.size : 0;
}

void field_mask_free(struct field_mask *mask)
{
    if (!mask)
        return;
    buffer_free(&mask->names);
    buffer_free(&mask->piece);
    free(mask);
}
