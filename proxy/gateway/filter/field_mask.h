/* A link in a response's chain: it masks the fields that the policy's mask rules name. */
#pragma once

#include "keygate/policy/decide.h"

struct field_mask;

/* Drops the request's fields that ask for a part of the response, since a value could come without its name.
 */
void field_mask_limit_request(struct fields *fields);

/* Starts on a final response or a 101. Refuses one that cannot be read. The verdict must have a mask. */
MUST_USE struct refusal field_mask_head(const struct verdict *verdict, struct response *response,
                                        struct field_mask **mask);
/* Replaces `*bytes` with a masked copy of the same length, which lasts until the next call. */
MUST_USE struct refusal field_mask_body(struct field_mask *mask, struct slice *bytes);
/* Nothing is held back, so this only drops trailers that describe the body as it came. Takes NULL. */
void field_mask_end(const struct field_mask *mask, struct fields *trailers);
/* Takes NULL. */
size_t field_mask_memory(const struct field_mask *mask);
/* Takes NULL. */
void field_mask_free(struct field_mask *mask);
