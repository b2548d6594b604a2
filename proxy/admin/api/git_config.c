#include "git_config.h"

#include "keygate/admin/views.h"

#include <stdio.h>

enum { SETTINGS_MAX = 10000 };

/* Takes over both. */
static void add_setting(json_t *variables, json_t *key, json_t *value)
{
    uint64_t count;
    char name[48];
    if (!slice_to_number(slice_at(variables, "GIT_CONFIG_COUNT"), SETTINGS_MAX, &count))
        count = 0;
    json_object_set_new(variables, "GIT_CONFIG_COUNT", json_sprintf("%d", (int)count + 1));
    snprintf(name, sizeof name, "GIT_CONFIG_KEY_%d", (int)count);
    json_object_set_new(variables, name, key);
    snprintf(name, sizeof name, "GIT_CONFIG_VALUE_%d", (int)count);
    json_object_set_new(variables, name, value);
}

/* A helper is asked only after a 401, so a public repository is cloned without the key. */
void git_config_add(json_t *variables, const struct credential *credential, const char *placeholder)
{
    for (size_t i = 0; i < credential->git_hosts.count; i++) {
        const char *host = credential->git_hosts.items[i];
        struct slice name;
        uint16_t port;
        if (!authority_split(slice_of(host), &name, &port))
            continue;
        add_setting(variables, json_sprintf("url.https://%s/.insteadOf", host),
                    json_sprintf("git@%.*s:", SLICE_ARG(name)));
        add_setting(variables, json_sprintf("url.https://%s/.insteadOf", host),
                    json_sprintf("ssh://git@%.*s/", SLICE_ARG(name)));
        if (!placeholder)
            continue;
        /* An empty helper turns off the user's own, which would offer a real key, or store the placeholder.
         */
        add_setting(variables, json_sprintf("credential.https://%s.helper", host), json_string(""));
        add_setting(variables, json_sprintf("credential.https://%s.helper", host),
                    json_sprintf("!f() { test $1 != get || { echo username=%s; echo password=%s; }; }; f",
                                 credential->git_user, placeholder));
    }
}
