#include "environment.h"
#include "cli/print.h"
#include "cli/target.h"
#include "stored_keys.h"

#include "keygate/admin/views.h"
#include "keygate/os/notice.h"

#include <stdlib.h>

static bool pass_on(const struct invocation *invocation, const char *asked, const json_t *own,
                    struct variables *variables, struct error *error)
{
    struct slice value = slice_of(asked), name = slice_next(&value, '=');
    if (!strchr(asked, '='))
        value = slice_of(getenv(asked));
    if (name.len == 0)
        return FAIL(error, "--env takes NAME, or NAME=VALUE");
    if (target_is_variable(name))
        return FAIL(error, "%.*s is for the admin API, and a sandbox is never given it; nothing was run",
                    SLICE_ARG(name));
    if (view_get(own, name)) {
        notice("warning: the sandbox sets %.*s itself, so yours is not passed on", SLICE_ARG(name));
        return true;
    }
    json_t *keys = NULL;
    struct error cause;
    if (value.len >= SECRET_MASKED_MIN && !stored_keys_find(invocation, value, &keys, &cause))
        return FAIL(error, "cannot tell whether %.*s holds a stored key, so nothing was run: %s",
                    SLICE_ARG(name), cause.text);
    if (keys)
        error_format(error, "%.*s holds the stored key '%s', which a sandbox is never given; nothing was run",
                     SLICE_ARG(name), json_string_value(keys));
    else if (value.ptr)
        variables_set(variables, name, value);
    else
        notice("warning: %.*s is not set, so it is not passed on", SLICE_ARG(name));
    json_decref(keys);
    return !keys;
}

bool run_environment_make(const struct invocation *invocation, const json_t *sandbox, struct jail *jail,
                          struct variables *variables, struct error *error)
{
    json_t *own = json_object_get(sandbox, "variables");
    variables_inherit(variables);
    variables_set(variables, SLICE("KEYGATE_SANDBOX"), slice_at(sandbox, "name"));
    if (jail) {
        variables_set(variables, SLICE("HOME"), slice_of(jail->layout.home.text));
        variables_set(variables, SLICE("GIT_CONFIG_SYSTEM"), SLICE(JAIL_GIT_CONFIG));
    }
    for (size_t i = 0; i < invocation->option_count; i++) {
        if (strcmp(invocation->options[i].name, "env") == 0 &&
            !pass_on(invocation, invocation->options[i].value, own, variables, error))
            return false;
    }
    for (void *each = json_object_iter(own); each; each = json_object_iter_next(own, each))
        variables_set(variables, slice_of(json_object_iter_key(each)),
                      slice_of_json(json_object_iter_value(each)));
    return !variables->arena.failed || FAIL(error, "out of memory");
}

static void warn_of_state(const json_t *sandbox)
{
    json_t *lost = joined(json_object_get(sandbox, "credentials_lost")),
           *keyless = joined_whole(json_object_get(sandbox, "credentials_to_add"));
    if (json_array_size(json_object_get(sandbox, "credentials_lost")) > 0)
        notice(
            "sandbox %s has had %s taken from it; after `keygate sandbox revoke %s`, the next run starts a new one with the same home",
            text_at(sandbox, "name"), json_string_value(lost), text_at(sandbox, "name"));
    if (json_array_size(json_object_get(sandbox, "credentials_to_add")) > 0)
        notice("no key is stored for %s; add one with `keygate secret add NAME`", json_string_value(keyless));
    json_decref(lost);
    json_decref(keyless);
    if (text_is(sandbox, "state", "paused"))
        notice("sandbox %s is paused, so its requests will be refused; see `keygate resume --help`",
               text_at(sandbox, "name"));
    if (flag_at(sandbox, "policy_edited"))
        notice("warning: the policy has edits that are not in force; run `keygate reload`");
    print_warnings(sandbox);
}

void run_environment_warn(const json_t *sandbox, const struct variables *variables)
{
    struct buffer dropped = { 0 };
    variables_list_dropped_keys(variables, &dropped);
    if (dropped.len > 0)
        notice("these look like keys, and are not passed on: %s", buffer_string(&dropped));
    buffer_free(&dropped);
    warn_of_state(sandbox);
}
