/* How many tokens a model call is taken to use, where its provider has not said. */
#pragma once

#include "keygate/base/units.h"
#include "keygate/inspect/model_call.h"
#include "keygate/policy/price.h"

/* The most that it could use. `price` is zeroed if the model has none. */
struct token_usage estimate_most(const struct model_call *call, const struct price *price);

/* What is known of a call that was sent, and whose answer has no final count. */
struct evidence {
    const struct token_usage *early; /* counts that it did give, or NULL */
    uint64_t text_bytes;             /* that the model was seen to write */
    millis duration;
    bool has_ended; /* the whole answer came */
};

/* What it probably used, erring high. */
struct token_usage estimate_used(const struct model_call *call, const struct price *price,
                                 const struct evidence *evidence);
