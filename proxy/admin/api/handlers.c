#include "handlers.h"

struct slice input_bytes(const struct call *call, const char *key)
{
    return slice_at(call->input, key);
}

const char *input_text(const struct call *call, const char *key)
{
    return input_bytes(call, key).ptr;
}

bool input_name(struct call *call, const char *key, const char *fallback, char name[NAME_SIZE])
{
    struct slice text = input_text(call, key) ? input_bytes(call, key) : slice_of(fallback);
    return (name_is_valid(text) && slice_to_string(text, name, NAME_SIZE)) ||
           CHANGE_FAIL(&call->change, CHANGE_INVALID, "the %s must be " NAME_RULES, key);
}

bool input_owner(struct call *call, char owner[NAME_SIZE])
{
    owner[0] = '\0';
    return !input_text(call, "owner") || input_name(call, "owner", NULL, owner);
}

bool input_duration(struct call *call, const char *key, millis *duration)
{
    return !input_text(call, key) || duration_parse(input_bytes(call, key), duration) ||
           CHANGE_FAIL(&call->change, CHANGE_INVALID,
                       "the %s '%s' is not a duration, such as 90s, 15m, 8h or 30d", key,
                       input_text(call, key));
}

bool require_policy(struct call *call)
{
    if (call->state->policy)
        return true;
    view_diagnostics(&call->control->diagnostics, call->output);
    return CHANGE_FAIL(&call->change, CHANGE_INVALID, "the policy is invalid");
}

bool require_sandbox(struct call *call, const char *name, struct sandbox **sandbox)
{
    *sandbox = scope_find_sandbox(call, name);
    if (*sandbox && !scope_has_sandbox(call, *sandbox))
        return CALL_FAIL(call, 403, "sandbox '%s' is not one that this token could have made", name);
    return *sandbox || CHANGE_FAIL(&call->change, CHANGE_NOT_FOUND,
                                   "there is no sandbox named '%s'; `keygate sandbox list` shows them", name);
}

void output(struct call *call, const char *key, json_t *value)
{
    if (json_object_set_new(call->output, key, value) == 0)
        return;
    json_decref(call->output);
    call->output = NULL;
}

json_t *view_owner(const char *owner)
{
    return owner[0] ? json_string(owner) : json_null();
}

json_t *view_parts(struct slice text, char separator)
{
    json_t *list = json_array();
    while (text.len > 0)
        json_array_append_new(list, view_text(slice_next(&text, separator)));
    return list;
}

void output_streams_cut(struct call *call)
{
    output(call, "streams_cut", json_integer((json_int_t)call->change.streams_cut));
}
