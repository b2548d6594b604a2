/* Masks what no log line may hold, in text that the client chose. */
#pragma once

#include "gateway/exchange/exchange.h"

/* Its `text` needs buffer_free(). */
struct redactor {
    const struct state *state;
    struct credentials credentials; /* whose keys to look for */
    struct buffer text;
    const struct sandbox *sandbox; /* whose owner's keys it masks too; or NULL */
    struct gateway *gateway;       /* or NULL, if there is no sandbox */
};

struct redactor redactor_for(const struct caller *caller, const struct sandbox *sandbox);
/* The text as written or, if it holds something secret even under escapes, a masked copy until the next call.
 */
struct slice redact(struct redactor *redactor, struct slice text);
/* The whole URL, by the next function's rules, and with no value of a parameter that is a key's place. */
void redact_url(const struct caller *caller, const struct request *request, struct buffer *out);
/* Whatever stands where a key would, ours or not, is left out too. */
struct slice redact_path(struct redactor *redactor, const struct request *request, struct buffer *scratch);
