/* The keys that each host may know, made ready for searching, and kept until a key or the policy changes. */
#include "worker.h"

#include "keygate/os/clock.h"

enum { HOSTS_CACHED = 512 };

static void release(void *needles)
{
    needles_release(needles);
}

struct cache gateway_needle_cache(void)
{
    return (struct cache){ .capacity = HOSTS_CACHED, .release = release };
}

static void add_keys(const struct state *state, const char *credential, struct needles *needles)
{
    const struct stored_secret *secret = state_secret(state, credential);
    if (secret && secret->record.key)
        needles_add(needles, credential, secret->record.key);
    LIST_EACH(link, &state->retired) {
        const struct retired_key *retired = CONTAINER_OF(link, struct retired_key, link);
        if (strcmp(retired->credential, credential) == 0)
            needles_add(needles, credential, retired->key);
    }
}

bool gateway_needles(struct gateway *gateway, const struct host *host, struct needles **needles)
{
    millis now = clock_steady();
    *needles = cache_get(&gateway->needles, slice_of(host->name), now);
    if (*needles) {
        needles_hold(*needles);
        return true;
    }
    struct credentials credentials = gateway->state->policy->credentials;
    for (size_t i = 0; i < credentials.count; i++) {
        if (!credential_names_host(credentials.items[i], host))
            continue;
        if (!*needles && !(*needles = needles_new()))
            return false;
        add_keys(gateway->state, credentials.items[i]->name, *needles);
    }
    if (*needles && !needles_seal(*needles)) {
        needles_release(*needles);
        return false;
    }
    if (*needles)
        cache_put(&gateway->needles, slice_of(host->name), needles_hold(*needles), now, DAY);
    return true;
}
