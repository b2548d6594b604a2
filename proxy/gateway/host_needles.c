/* The keys that each host may know, made ready for searching, and kept until a key or the policy changes. */
#include "worker.h"

#include "keygate/keys/capture.h"
#include "keygate/os/clock.h"

#include <stdio.h>

enum { HOSTS_CACHED = 2048 };

static void release(void *needles)
{
    needles_release(needles);
}

struct cache gateway_needle_cache(void)
{
    return (struct cache){ .capacity = HOSTS_CACHED, .release = release };
}

static void add_keys(const struct state *state, const struct sandbox *sandbox, const char *credential,
                     struct needles *needles)
{
    const struct stored_secret *secret = state_secret_for(state, sandbox, credential);
    struct held_keys keys = secret_keys(secret);
    for (size_t i = 0; i < keys.count; i++)
        needles_add(needles, credential, keys.items[i]);
    LIST_EACH(link, &sandbox->captured) {
        const struct captured *captured = CONTAINER_OF(link, struct captured, link);
        if (captured->token && strcmp(captured->credential, credential) == 0)
            needles_add(needles, credential, captured->token);
    }
    for (struct link *link = secret ? secret->retired.first : NULL; link; link = link->next)
        needles_add(needles, credential, CONTAINER_OF(link, struct retired_key, secret_link)->key);
}

bool host_add_needles(const struct state *state, const struct sandbox *sandbox, const struct host *host,
                      struct needles **needles)
{
    struct credentials credentials = state->policy->credentials;
    for (size_t i = 0; i < credentials.count; i++) {
        if (!credential_names_host(credentials.items[i], host))
            continue;
        if (!*needles && !(*needles = needles_new()))
            return false;
        add_keys(state, sandbox, credentials.items[i]->name, *needles);
    }
    return true;
}

bool gateway_needles(struct gateway *gateway, const struct sandbox *sandbox, const struct host *host,
                     struct needles **needles)
{
    char text[HOST_SIZE + NAME_SIZE + SANDBOX_CODE_LEN + 2];
    struct slice key = slice_of(host->name);
    const char *owner = gateway->state->policy->has_owners ? sandbox->record.owner : "";
    if (sandbox->captured.count > 0 || owner[0])
        key = (struct slice){ text,
                              (size_t)snprintf(text, sizeof text, "%s %s %s", host->name, owner,
                                               sandbox->captured.count > 0 ? sandbox->identity.code : "") };
    millis now = clock_steady();
    *needles = cache_get(&gateway->needles, key, now);
    if (*needles) {
        needles_hold(*needles);
        return true;
    }
    if (!host_add_needles(gateway->state, sandbox, host, needles))
        return false;
    if (*needles && !needles_seal(*needles)) {
        needles_release(*needles);
        return false;
    }
    if (*needles)
        cache_put(&gateway->needles, key, needles_hold(*needles), now, DAY);
    return true;
}

static void add_stored_keys(const struct state *state, const char *owner, struct needles *needles)
{
    LIST_EACH(link, &state->secrets) {
        const struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        struct held_keys keys = secret_keys(secret);
        for (size_t i = 0;
             i < keys.count && (!secret->record.owner[0] || strcmp(secret->record.owner, owner) == 0); i++)
            needles_add(needles, secret->record.name, keys.items[i]);
    }
}

bool gateway_stored_needles(struct gateway *gateway, const struct sandbox *sandbox, struct needles **needles)
{
    char text[NAME_SIZE + 1]; /* no host's name starts with a space */
    struct slice key = { text, (size_t)snprintf(text, sizeof text, " %s", sandbox->record.owner) };
    millis now = clock_steady();
    if ((*needles = cache_get(&gateway->needles, key, now)))
        return needles_hold(*needles);
    if (!(*needles = needles_new()))
        return false;
    add_stored_keys(gateway->state, sandbox->record.owner, *needles);
    if (!needles_seal(*needles)) {
        needles_release(*needles);
        return false;
    }
    cache_put(&gateway->needles, key, needles_hold(*needles), now, DAY);
    return true;
}
