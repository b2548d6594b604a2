#include "redact.h"

#include "worker.h"

#include "keygate/base/encoding.h"

struct redactor redactor_for(const struct caller *caller, const struct sandbox *sandbox)
{
    const struct state *state = caller->gateway->state;
    const struct profile *profile = sandbox ? policy_profile(state->policy, sandbox->record.profile) : NULL;
    return (struct redactor){ state,
                              profile ? profile->credentials : state->policy->credentials,
                              { .sensitive = true },
                              caller->sandbox,
                              caller->gateway };
}

/* False only if the text has no stored key. With many keys, one search for all is cheaper than one for each.
 */
static bool may_hold_key(const struct redactor *redactor)
{
    enum { FEW_KEYS = 8 };
    struct needles *needles;
    if (redactor->credentials.count <= FEW_KEYS || !redactor->sandbox)
        return true;
    if (!gateway_stored_needles(redactor->gateway, redactor->sandbox, &needles))
        return true;
    struct hits hits = { .count = 0 };
    needles_find(needles, buffer_slice(&redactor->text), &hits);
    needles_release(needles);
    return hits.count > 0;
}

static bool mask(struct redactor *redactor)
{
    char *text = redactor->text.data;
    size_t len = redactor->text.len;
    bool masked = minted_mask_in(text, len);
    size_t count = may_hold_key(redactor) ? redactor->credentials.count : 0;
    for (size_t i = 0; i < count; i++) {
        const char *name = redactor->credentials.items[i]->name;
        masked |= secret_mask_keys(state_secret_for(redactor->state, redactor->sandbox, name), text, len);
    }
    return shapes_mask(&redactor->state->policy->shapes, text, len) || masked;
}

struct slice redact(struct redactor *redactor, struct slice text)
{
    if (text.len < SECRET_MASKED_MIN)
        return text;
    buffer_truncate(&redactor->text, 0);
    buffer_add(&redactor->text, text);
    bool masked = !redactor->text.failed && mask(redactor);
    if (slice_has(text, '%')) {
        struct buffer written = redactor->text;
        redactor->text = (struct buffer){ .sensitive = true, .failed = written.failed };
        percent_decode(buffer_slice(&written), &redactor->text);
        masked |= !redactor->text.failed && mask(redactor);
        buffer_free(&written);
    }
    return redactor->text.failed ? SLICE("***") : masked ? buffer_slice(&redactor->text) : text;
}

struct slice redact_path(struct redactor *redactor, const struct request *request, struct buffer *scratch)
{
    struct slice path = request->path;
    struct credentials near = policy_credentials_near(redactor->state->policy, &request->origin);
    struct slice key = path.len ? credentials_find_in_path(near, request) : path;
    if (key.len == 0)
        return redact(redactor, path);
    size_t at = (size_t)(key.ptr - path.ptr);
    buffer_add(scratch, at > 0 ? slice_head(path, at) : SLICE("/"));
    buffer_add(scratch, SLICE("***"));
    buffer_add(scratch, slice_from(path, at + key.len));
    return redact(redactor, buffer_slice(scratch));
}

void redact_url(const struct caller *caller, const struct request *request, struct buffer *out)
{
    struct redactor redactor = redactor_for(caller, NULL);
    struct buffer url = { .sensitive = true }, scratch = { 0 };
    origin_write(&request->origin, &url);
    buffer_add(&url, redact_path(&redactor, request, &scratch));

    size_t start = url.len + 1;
    buffer_add(&url, slice_from(request->target, request->path.len));
    struct query_cursor cursor = { .rest = request->query };
    for (struct parameter each; !url.failed && query_next(&cursor, &each);) {
        if (each.value.len > 0 && credentials_use_parameter(redactor.credentials, &request->origin, &each))
            memset(url.data + start + (each.value.ptr - request->query.ptr), '*', each.value.len);
    }
    buffer_add(out, redact(&redactor, buffer_slice(&url)));
    buffer_free(&url);
    buffer_free(&scratch);
    buffer_free(&redactor.text);
}
