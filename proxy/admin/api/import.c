/* secret import: storing, in one change, those of some keys that are wanted. */
#include "handlers.h"

#include <stdlib.h>

/* A file often still has a key that was revoked because it leaked, and importing must not bring that back. */
static bool choose_outcome(struct call *call, const struct new_key *key, const char **outcome)
{
    const struct stored_secret *stored =
        state_secret(call->state, secret_label(key->id.name, key->id.owner).text);
    struct key_history history;
    if (!store_find_key(call->control->store, key->key, &history, &call->change.error)) {
        call->change.result = CHANGE_FAILED;
        return false;
    }
    if (stored && stored->record.key)
        *outcome = "has_key";
    else
        *outcome = history.label.text[0] && history.revoked ? "was_revoked" : "stored";
    return true;
}

static bool choose_keys(struct call *call, struct new_key *keys, size_t *count, json_t *outcomes)
{
    const json_t *given = json_object_get(call->input, "keys");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *each = json_array_get(given, i);
        struct new_key key = { { text_at(each, "name"), call->owner }, slice_at(each, "value") };
        const char *outcome;
        if (!name_is_valid(slice_at(each, "name")) || json_object_get(outcomes, key.id.name) || !key.key.ptr)
            return CHANGE_FAIL(&call->change, CHANGE_INVALID,
                               "each key needs a value, and a name of its own");
        if (!choose_outcome(call, &key, &outcome))
            return false;
        if (json_object_set_new(outcomes, key.id.name, json_string(outcome)) != 0)
            return CHANGE_FAIL(&call->change, CHANGE_FAILED, "out of memory");
        if (strcmp(outcome, "stored") == 0)
            keys[(*count)++] = key;
    }
    return true;
}

bool handle_secret_import(struct call *call)
{
    millis expires = NEVER;
    size_t count = 0;
    if (!input_owner(call, call->owner) || !input_expiry(call, &expires))
        return false;
    struct new_key *keys = calloc(json_array_size(json_object_get(call->input, "keys")) + 1, sizeof *keys);
    if (!keys)
        return CHANGE_FAIL(&call->change, CHANGE_FAILED, "out of memory");
    json_t *outcomes = json_object();
    bool ok = choose_keys(call, keys, &count, outcomes) &&
              (count == 0 || change_secrets_add(call->control, &call->change, keys, count, expires));
    if (ok)
        output(call, "outcomes", json_incref(outcomes));
    json_decref(outcomes);
    free(keys);
    return ok;
}
