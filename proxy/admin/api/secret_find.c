/* Finding stored keys in a text, for `keygate run`. Given a sandbox, it also writes the text without them. */
#include "handlers.h"

static json_t *stand_in_for(struct call *call, const struct sandbox *sandbox,
                            const struct stored_secret *secret)
{
    const struct profile *profile = policy_profile(call->state->policy, sandbox->record.profile);
    const struct credential *credential = policy_credential(call->state->policy, secret->record.name);
    if (!profile || !credential || !credentials_contain(profile->credentials, credential))
        return view_text(input_bytes(call, "otherwise"));
    return json_sprintf("%s%s", credential->prefix,
                        identity_placeholder(&sandbox->identity, credential->name).text);
}

/* `masked` is the text with asterisks over the key. */
static void replace(struct buffer *text, struct slice masked, struct slice stand_in)
{
    struct buffer out = { .sensitive = true };
    for (struct slice rest = buffer_slice(text); masked.len > 0;) {
        size_t len = 1;
        while (len < masked.len && (masked.ptr[len] == '*') == (masked.ptr[0] == '*'))
            len++;
        buffer_add(&out, slice_equal(slice_head(masked, len), slice_head(rest, len)) ? slice_head(rest, len)
                                                                                     : stand_in);
        masked = slice_from(masked, len);
        rest = slice_from(rest, len);
    }
    out.failed |= text->failed;
    buffer_free(text);
    *text = out;
}

bool handle_secret_find(struct call *call)
{
    struct sandbox *sandbox = NULL;
    if (input_text(call, "sandbox") && !require_sandbox(call, input_text(call, "sandbox"), &sandbox))
        return false;
    json_t *names = json_array();
    bool awaits_source = false, failed = false, has_private_key = false;
    struct buffer text = { .sensitive = true }, masked = text;
    buffer_add(&text, input_bytes(call, "value"));
    LIST_EACH(link, &call->state->secrets) {
        const struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        const struct fetcher *fetcher = &secret->fetcher;
        awaits_source |=
            fetcher->reading.is_under_way && !fetcher->material && fetcher->reading.failures == 0;
        buffer_truncate(&masked, 0);
        buffer_add(&masked, buffer_slice(&text));
        failed |= masked.failed;
        if (failed || !secret_is_in(secret, &masked))
            continue;
        json_array_append_new(names, json_string(secret->label.text));
        has_private_key |= slice_equal(buffer_slice(&masked), buffer_slice(&text));
        json_t *stand_in = sandbox ? stand_in_for(call, sandbox, secret) : NULL;
        replace(&text, buffer_slice(&masked), slice_of_json(stand_in));
        json_decref(stand_in);
    }
    if (sandbox && json_array_size(names) > 0 && !has_private_key)
        output(call, "replaced", view_text(buffer_slice(&text)));
    output(call, "secrets", names);
    output(call, "awaits_source", json_boolean(awaits_source));
    bool ok = !(failed || text.failed) ||
              CHANGE_FAIL(&call->change, CHANGE_INVALID, "the text is too large to search");
    buffer_free(&text);
    buffer_free(&masked);
    return ok;
}
