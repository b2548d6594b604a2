/* The variables that a sandbox is given. */
#include "git_config.h"
#include "handlers.h"

#include "keygate/policy/environment.h"

static bool is_path_character(char c)
{
    return (unsigned char)c >= ' ' && c != 0x7f;
}

static bool find_proxy(struct call *call, struct origin *proxy)
{
    struct endpoints listeners = state_listeners(call->state);
    struct endpoint own = listeners.items[0];
    if (ip_is_unspecified(&own.ip))
        own.ip = ip_is_v4(&own.ip) ? ip_from_v4("\x7f\0\0\1") : (struct ip){ { [15] = 1 } };
    struct ip_text own_text = endpoint_format(&(struct endpoint){ own.ip, 1 });

    const char *given = input_text(call, "proxy_host");
    struct slice host;
    if (!authority_split(slice_of(given ? given : own_text.text), &host, &proxy->port) ||
        !host_parse(host, &proxy->host))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID,
                           "--proxy-host takes HOST or HOST:PORT, with IPv6 in brackets");
    for (size_t i = 0; given && proxy->host.is_ip && i < listeners.count; i++) {
        if (ip_equal(&listeners.items[i].ip, &proxy->host.ip) && !ip_equal(&own.ip, &proxy->host.ip))
            own = listeners.items[i];
    }
    if (!given || proxy->port == 0)
        proxy->port = own.port;
    if (proxy->port == 0)
        error_format(&call->change.warning,
                     "the port is chosen when the server starts; run `keygate sandbox env` then");
    return true;
}

bool input_whereabouts(struct call *call, struct whereabouts *where)
{
    const char *given = input_text(call, "ca_dir");
    struct file_path folder =
        given ? file_path_join("", given) : home_file(&call->control->home, HOME_PUBLIC);
    where->needs_no_login = false;
    where->bundle = file_path_join(folder.text, PUBLIC_BUNDLE);
    where->wgetrc = file_path_join(folder.text, PUBLIC_WGETRC);
    if (strcmp(where->wgetrc.text, home_file(&call->control->home, HOME_PUBLIC "/" PUBLIC_WGETRC).text) != 0)
        where->wgetrc.text[0] = '\0';
    if (where->bundle.text[0] != '/' || !slice_all(slice_of(where->bundle.text), is_path_character))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID,
                           "--ca-dir takes an absolute path with no control characters");
    return find_proxy(call, &where->proxy);
}

/* One that has been added again is no longer missing, but a sandbox that lost it still lacks it. */
static void output_lost(struct call *call, const struct sandbox *sandbox, const struct profile *profile)
{
    json_t *lost = json_array();
    for (size_t i = 0; profile && i < profile->credentials.count; i++) {
        const char *name = profile->credentials.items[i]->name;
        const struct stored_secret *secret = state_secret_for(call->state, sandbox, name);
        if (secret && !secret_is_revoked(secret) && sandbox_has_lost(call->state, sandbox, name))
            json_array_append_new(lost, json_string(name));
    }
    output(call, "credentials_lost", lost);
    output(call, "credential_count", json_integer(profile ? (json_int_t)profile->credentials.count : 0));
}

static void add_from_profile(struct call *call, const struct sandbox *sandbox, json_t *variables,
                             json_t *missing)
{
    const struct profile *profile = policy_profile(call->state->policy, sandbox->record.profile);
    output_lost(call, sandbox, profile);
    for (size_t i = 0; profile && i < profile->variables.count; i++) {
        struct slice value = slice_of(profile->variables.items[i]), name = slice_next(&value, '=');
        view_set(variables, name, view_text(value));
    }
    for (size_t i = 0; profile && i < profile->credentials.count; i++) {
        const struct credential *credential = profile->credentials.items[i];
        const struct stored_secret *secret = state_secret_for(call->state, sandbox, credential->name);
        if (!secret || secret_is_missing(secret) ||
            sandbox_has_lost(call->state, sandbox, credential->name)) {
            json_array_append_new(missing, json_string(credential->name));
            git_config_add(variables, credential, NULL);
            continue;
        }
        json_t *placeholder = json_sprintf("%s%s", credential->prefix,
                                           identity_placeholder(&sandbox->identity, credential->name).text);
        for (size_t j = 0; j < credential->variables.count; j++)
            json_object_set(variables, credential->variables.items[j], placeholder);
        if (credential->type == TYPE_AWS) /* what the sandbox signs with is never checked */
            json_object_set(variables, "AWS_SECRET_ACCESS_KEY", placeholder);
        git_config_add(variables, credential, json_string_value(placeholder));
        json_decref(placeholder);
    }
}

void output_environment(struct call *call, const struct sandbox *sandbox, const struct whereabouts *where)
{
    const struct host *host = &where->proxy.host;
    bool bracketed = host->is_ip && !ip_is_v4(&host->ip);
    struct buffer login = { .sensitive = true };
    if (!where->needs_no_login)
        buffer_printf(&login, "%s:%s@", sandbox->record.name, sandbox->token.text);
    bool has_tls = call->state->policy->settings.listen_cert && !where->needs_no_login;
    json_t *url = json_sprintf("%s://%s%s%s%s:%d", scheme_name(has_tls), buffer_string(&login),
                               bracketed ? "[" : "", host->name, bracketed ? "]" : "", where->proxy.port);
    buffer_free(&login);
    json_t *variables = json_object(), *missing = json_array();
    for (const struct variable *variable = environment_variables; variable->name; variable++) {
        const char *value = variable->kind == VARIABLE_PROXY_URL     ? json_string_value(url)
                            : variable->kind == VARIABLE_BUNDLE_PATH ? where->bundle.text
                            : variable->kind == VARIABLE_WGETRC_PATH ? where->wgetrc.text
                                                                     : variable->value;
        if (value && value[0])
            json_object_set_new(variables, variable->name, view_text(slice_of(value)));
    }
    json_decref(url);
    add_from_profile(call, sandbox, variables, missing);
    output(call, "variables", variables);
    output(call, "credentials_without_key", missing);
}
